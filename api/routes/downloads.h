/* Replies with a file, such as .npy or CSV, which borrows its bytes. Use the request's thread. */
#pragma once

#include "api/http/request.h"

/* Once the job is planned, switches the reply to a file if Accept prefers one that fits. */
enum status downloads_choose(struct request *request);

/* Checks that the chosen file, if there is one, can hold its outputs, and charges for its text. */
enum status downloads_check(struct request *request);

/* Writes the chosen file into the open reply. */
enum status downloads_write(struct request *request);

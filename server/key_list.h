/*
 * A list of API keys, and the format of the file that holds them. Only their digests are kept, and
 * no message quotes one. The caller locks a list that threads share.
 */
#pragma once

#include "api/api.h"

#define KEY_VARIABLE "LINALGD_API_KEY"

enum { DIGEST_BYTES = 32 };

/* Zeroed, it is empty. */
struct key_list {
    struct key *keys;
    size_t count;
};

enum status key_digest(const char *key, size_t length, unsigned char digest[DIGEST_BYTES]);

/* Adds the admin key of KEY_VARIABLE. Call it before adding any line. */
enum status key_list_add_variable(struct key_list *list, const char *key);

/*
 * Adds the key on one line of the file, and overwrites the line. A bad line is an invalid argument
 * and grants nothing. Where two lines disagree about a key, it keeps only what both grant.
 */
enum status key_list_add_line(struct key_list *list, char *line, size_t length);

/* Removes every key but that of KEY_VARIABLE. */
void key_list_remove_lines(struct key_list *list);

/* Returns the key's owner, or NULL. Its time does not depend on which key matches, or how nearly.
 */
const struct caller *key_list_find(const struct key_list *list,
                                   const unsigned char digest[DIGEST_BYTES]);

void key_list_free(struct key_list *list);

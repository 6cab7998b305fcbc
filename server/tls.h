/* The server's certificate and private key, read and checked once, at start. */
#pragma once

#include "core/status.h"

#include <gnutls/gnutls.h>

#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

/* PEM texts, each ending in NUL. Zeroed, there is no TLS. */
struct tls {
    gnutls_datum_t certificate, key;
};

enum status tls_open(struct tls *tls, const char *certificate_path, const char *key_path);
void tls_close(struct tls *tls);

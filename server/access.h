/* Who may use the server: checks of the key, and of the Host and Origin headers. */
#ifndef SERVER_ACCESS_H
#define SERVER_ACCESS_H

#include "http_reader.h"
#include "server.h"

/* Refuses a key that no header could hold, and an origin that no browser would send. */
lk_status access_check_params(const server_params *p);

/* A browser names the origin of a page that posts to another, or that wants to read its reply.
 * Through DNS rebinding a page can also pass for the server's own, but not with a Host that is an
 * address or localhost. A key stops that page as well, so with one any Host will do. */
bool access_check_caller(const server_params *p, const http_request *r, fault *f);

bool access_check_key(const server_params *p, const http_request *r, fault *f);

#endif

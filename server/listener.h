/* The server's socket. */
#ifndef SERVER_LISTENER_H
#define SERVER_LISTENER_H

#include "server.h"

#define URL_SIZE 96

/* Binds a socket, which does not listen yet, and refuses an address that other machines can reach
 * unless there is a key. *descriptor is -1, or the caller's to close whatever the status. */
lk_status listener_bind(const server_params *p, int *descriptor, char url[URL_SIZE]);

/* Raises the process's limit on descriptors as far as needed and allowed. Returns how many of that
 * many connections it has room for. */
size_t listener_make_room(size_t connections);

#endif

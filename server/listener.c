#include "listener.h"

#include <errno.h>
#include <event2/util.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#define OTHER_DESCRIPTORS 128 /* of the devices, and of connections that are being turned away */

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return address->sa_family == AF_INET &&
           ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static bool name_socket(int descriptor, char url[URL_SIZE])
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[URL_SIZE - 24], port[8];
    if (getsockname(descriptor, (struct sockaddr *)&address, &size) != 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return false;
    (void)snprintf(url, URL_SIZE, strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s", host,
                   port);
    return true;
}

static lk_status bind_to(const server_params *p, const struct addrinfo *address, int *descriptor,
                         char url[URL_SIZE])
{
    if (!p->key && !is_loopback(address->ai_addr)) {
        lk_set_error("other machines can reach --host %.100s, so it needs --api-key-file", p->host);
        return LK_ERR_ARGUMENT;
    }
    const int fd = *descriptor = socket(address->ai_family, SOCK_STREAM, 0);
    if (fd >= 0 && evutil_make_socket_nonblocking(fd) == 0 &&
        evutil_make_listen_socket_reuseable(fd) == 0 &&
        bind(fd, address->ai_addr, address->ai_addrlen) == 0 && name_socket(fd, url))
        return LK_OK;
    lk_set_error("cannot listen on %.100s, port %zu: %s", p->host, p->port, strerror(errno));
    return LK_ERR_NETWORK;
}

lk_status listener_bind(const server_params *p, int *descriptor, char url[URL_SIZE])
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    char port[24];
    *descriptor = -1;
    (void)snprintf(port, sizeof port, "%zu", p->port);
    const int error = getaddrinfo(p->host, port, &hints, &found);
    if (error) {
        lk_set_error("--host is \"%.100s\": %s", p->host, gai_strerror(error));
        return LK_ERR_ARGUMENT;
    }
    /* Of a name with both kinds of address, as localhost has, more clients reach the IPv4 one. */
    const struct addrinfo *address = found;
    while (address->ai_family != AF_INET && address->ai_next)
        address = address->ai_next;
    const lk_status status = bind_to(p, address, descriptor, url);
    freeaddrinfo(found);
    return status;
}

size_t listener_make_room(size_t connections)
{
    const rlim_t wanted = connections + OTHER_DESCRIPTORS;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted)
        return connections;
    const struct rlimit raised = {wanted < limit.rlim_max ? wanted : limit.rlim_max,
                                  limit.rlim_max};
    const rlim_t most = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
    return most > 2 * OTHER_DESCRIPTORS || most == wanted ? most - OTHER_DESCRIPTORS
           : most / 2 < connections                       ? most / 2
                                                          : connections;
}

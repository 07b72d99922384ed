#include "access.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define MAX_KEY_BYTES 4096

lk_status access_check_params(const server_params *p)
{
    size_t size = 0;
    while (p->key && p->key[size] > ' ' && p->key[size] < '\x7f')
        size++;
    if (p->key && (!size || p->key[size] || size > MAX_KEY_BYTES)) {
        lk_set_error("--api-key-file must hold one key, of 1 to %d ASCII characters and no spaces",
                     MAX_KEY_BYTES);
        return LK_ERR_ARGUMENT;
    }
    for (size_t i = 0; i < p->origin_count; i++) {
        const char *origin = p->origins[i], *host = strstr(origin, "://");
        if (strcmp(origin, "*") != 0 && (!host || !host[3] || strpbrk(host + 3, "/*, "))) {
            lk_set_error("--allow-origin is \"%.100s\"; expected * or an origin without a path, "
                         "such as http://localhost:3000",
                         origin);
            return LK_ERR_ARGUMENT;
        }
    }
    return LK_OK;
}

/* No foreign name server has a say in what these mean. */
static bool is_address_or_localhost(const char *host)
{
    char name[INET6_ADDRSTRLEN + 1];
    struct in6_addr address;
    const bool is_ipv6 = *host == '[';
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(host + is_ipv6, is_ipv6 ? "]" : ":"),
                   host + is_ipv6);
    return strcasecmp(name, "localhost") == 0 ||
           inet_pton(is_ipv6 ? AF_INET6 : AF_INET, name, &address) == 1;
}

bool access_check_caller(const server_params *p, const http_request *r, fault *f)
{
    const char *host = r->fields[FIELD_HOST], *origin = r->fields[FIELD_ORIGIN];
    if (!p->key && host && !is_address_or_localhost(host))
        return refuse(f, 403, "host_not_allowed",
                      "Host is \"%.100s\"; without --api-key-file the server answers only to "
                      "localhost and to addresses",
                      host);
    for (size_t i = 0; origin && i < p->origin_count; i++)
        if (strcmp(p->origins[i], "*") == 0 || strcasecmp(p->origins[i], origin) == 0)
            return true;
    return !origin ||
           refuse(f, 403, "origin_not_allowed",
                  "a page of \"%.100s\" may not use this server; see --allow-origin", origin);
}

/* Comparing digests, the time tells nothing of the key, not even its length. */
static bool is_same_key(const char *ours, const char *theirs)
{
    unsigned char a[SHA256_DIGEST_LENGTH], b[SHA256_DIGEST_LENGTH];
    return SHA256((const unsigned char *)ours, strlen(ours), a) &&
           SHA256((const unsigned char *)theirs, strlen(theirs), b) &&
           CRYPTO_memcmp(a, b, sizeof a) == 0;
}

bool access_check_key(const server_params *p, const http_request *r, fault *f)
{
    static const char scheme[] = "Bearer ";
    const char *given = r->fields[FIELD_AUTHORIZATION];
    if (!p->key)
        return true;
    if (!given || strncasecmp(given, scheme, strlen(scheme)) != 0)
        return refuse(f, 401, "invalid_api_key", "send the key as Authorization: Bearer KEY");
    given += strlen(scheme);
    return is_same_key(p->key, given + strspn(given, " ")) ||
           refuse(f, 401, "invalid_api_key", "the key is wrong");
}

/* Asking the hub for a repository's files. */
#ifndef LK_HUB_HTTP_H
#define LK_HUB_HTTP_H

#include "hub/settings.h"

#include <logitkit/hub.h>

#define LK_HUB_VALUE_SIZE 256
#define LK_HUB_NO_SIZE UINT64_MAX

/* One connection to one repository. */
typedef struct lk_hub_http lk_hub_http;

/* What the hub says about a file. The strings are the server's, and so are not to be trusted. */
typedef struct lk_hub_entry {
    int exists;
    char commit[LK_HUB_VALUE_SIZE];
    char etag[LK_HUB_VALUE_SIZE]; /* names the contents; without its quotes */
    uint64_t size;                /* or LK_HUB_NO_SIZE */
} lk_hub_entry;

/* The arguments must outlive the connection. */
lk_status lk_hub_http_create(const lk_hub_settings *settings, const lk_hub_params *params,
                             const char *repo, lk_hub_http **http);
void lk_hub_http_destroy(lk_hub_http *http);

/* A repository that lacks the file is no failure. LK_ERR_NOT_FOUND: there is no such repository,
 * or none that this user may read. */
lk_status lk_hub_http_ask(lk_hub_http *http, const char *revision, const char *name,
                          lk_hub_entry *entry);

/* The files of `main` as a JSON array of strings, or NULL, and its commit[LK_HUB_VALUE_SIZE].
 * LK_ERR_UNSUPPORTED: this server gives no lists. */
lk_status lk_hub_http_list(lk_hub_http *http, char *commit, json_t **names);

/* Completes the file at `path`, which may hold a first part already. On success it has all `size`
 * bytes, on disk. On failure it is still a first part. */
lk_status lk_hub_http_download(lk_hub_http *http, const char *commit, const char *name,
                               uint64_t size, const char *path);

/* Tells the caller's callback. LK_ERR_CANCELLED if that asks to stop. */
lk_status lk_hub_http_report(const lk_hub_http *http, const char *name, uint64_t done,
                             uint64_t size);

#endif

/* Fetching and loading, with a progress bar on standard error. */
#include "runtime.h"

#include <logitkit/hub.h>

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define MIN_BYTES 1000000 /* less is not worth a bar */
#define REDRAW_SECONDS 0.1
#define LOG_SECONDS 2.0 /* the least between lines when standard error is no terminal */
#define LOG_PERCENT 10

static const char full_bar[] = "####################";

/* A terminal gets one line, redrawn and at last erased. A log gets a few plain lines. */
typedef struct progress {
    const char *verb; /* NULL: the callback's label is one */
    bool quiet, terminal;
    double next_time; /* nothing is shown before it, except the end of what has been shown */
    int percent;      /* as last shown; -1 if nothing was */
} progress;

static progress progress_start(const options *o, const char *verb, double log_delay)
{
    const char *kind = getenv("TERM");
    const bool terminal = isatty(STDERR_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
    return (progress){verb, o->quiet, terminal, now() + (terminal ? 0 : log_delay), -1};
}

static void progress_end(const progress *p)
{
    if (p->terminal && p->percent >= 0)
        fputs("\r\033[K", stderr);
}

static bool is_due(const progress *p, int percent)
{
    const bool started = p->percent >= 0;
    if (started && p->percent != 100 && percent == 100)
        return true;
    if (percent < p->percent) /* the next file */
        return true;
    return now() >= p->next_time &&
           (p->terminal || !started || percent >= p->percent + LOG_PERCENT);
}

static void draw(const progress *p, const char *what, uint64_t total)
{
    char line[256];
    const int cells = (int)strlen(full_bar);
    (void)snprintf(line, sizeof line, "%s [%-*.*s] %3d%% of %.0f MB  %s", p->verb ? p->verb : what,
                   cells, p->percent * cells / 100, full_bar, p->percent, (double)total / 1e6,
                   p->verb ? what : "");
    if (!p->terminal) {
        fprintf(stderr, "%s\n", line);
        return;
    }
    /* A line that wraps could not be redrawn. */
    struct winsize window;
    const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col;
    fprintf(stderr, "\r%.*s\033[K", (known ? window.ws_col : 80) - 1, line);
}

static int on_progress(void *user, const char *what, uint64_t done, uint64_t total)
{
    progress *p = user;
    if (p->quiet || total < MIN_BYTES)
        return interrupted();
    const int percent = done >= total ? 100 : (int)(100 * (double)done / (double)total);
    if (is_due(p, percent)) {
        p->percent = percent;
        p->next_time = now() + (p->terminal ? REDRAW_SECONDS : LOG_SECONDS);
        draw(p, what, total);
    }
    return interrupted();
}

static lk_status resolve(const options *o, const origin *from, uint64_t parts, uint64_t flags,
                         char **path)
{
    progress p = progress_start(o, "downloading", 0);
    lk_hub_params params = LK_HUB_PARAMS_INIT;
    params.parts = parts;
    params.flags = flags;
    params.on_progress = on_progress;
    params.user = &p;
    params.earlier_path = from->tokenizer_path;
    const lk_status status = lk_hub_resolve(from->name, &params, path);
    progress_end(&p);
    return status;
}

lk_status load_tokenizer(const options *o, origin *from, bool model_follows,
                         lk_tokenizer **tokenizer)
{
    char *path;
    lk_status status =
        resolve(o, from, LK_HUB_TOKENIZER, model_follows ? LK_HUB_WEIGHTS_FOLLOW : 0, &path);
    if (status == LK_OK)
        status = lk_tokenizer_load(path, tokenizer);
    if (status == LK_OK)
        from->tokenizer_path = path;
    else
        free(path);
    return status;
}

lk_status load_model(const options *o, const origin *from, lk_device *device, lk_model **model)
{
    char *path;
    lk_status status = resolve(o, from, LK_HUB_WEIGHTS, 0, &path);
    if (status != LK_OK)
        return status;
    progress p = progress_start(o, NULL, LOG_SECONDS);
    lk_model_params params = o->load;
    params.on_progress = on_progress;
    params.user = &p;
    status = lk_model_load(device, path, &params, model);
    progress_end(&p);
    free(path);
    return status;
}

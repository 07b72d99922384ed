/* Reading typed settings from a JSON object. A key that is missing or null gives the fallback. The
 * first fault is kept in `status`, and reads go on with a value in range: check it at the end. */
#ifndef LK_FORMAT_SETTINGS_H
#define LK_FORMAT_SETTINGS_H

#include "format/file.h"

/* As a fallback for a count: there is none. */
#define LK_REQUIRED 0

typedef struct lk_settings {
    const json_t *object;
    const char *where; /* for messages */
    lk_status status;
} lk_settings;

/* NULL if missing or null. */
const json_t *lk_setting(const lk_settings *settings, const char *key);

size_t lk_setting_count(lk_settings *settings, const char *key, size_t most, size_t fallback);
int32_t lk_setting_int(lk_settings *settings, const char *key, int32_t least, int32_t fallback);
double lk_setting_real(lk_settings *settings, const char *key, double least, double fallback);
int lk_setting_flag(lk_settings *settings, const char *key, int fallback);
const char *lk_setting_text(lk_settings *settings, const char *key, const char *fallback);

/* Records "<where>: <key> <complaint>". */
void lk_setting_refuse(lk_settings *settings, lk_status status, const char *key, const char *format,
                       ...) LK_PRINTF(4, 5);

#endif

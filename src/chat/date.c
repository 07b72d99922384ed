#include "chat/date.h"

#include "base/memory.h"

#include <logitkit/tokenizer.h>

lk_status lk_date_today(char date[LK_DATE_SIZE])
{
    LK_TRY(LK_NEED(date));
    const time_t now = time(NULL);
    struct tm today;
    if (!gmtime_r(&now, &today) || !strftime(date, LK_DATE_SIZE, "%Y-%m-%d", &today))
        return lk_fail(LK_ERR_IO, "cannot read today's date from the system's clock");
    return LK_OK;
}

static int has_form(const char *date)
{
    static const char form[LK_DATE_SIZE] = "0000-00-00";
    for (size_t i = 0; i < sizeof form; i++)
        if (form[i] == '0' ? date[i] < '0' || date[i] > '9' : date[i] != form[i])
            return 0;
    return 1;
}

lk_status lk_date_read(const char *date, struct tm *day)
{
    char today[LK_DATE_SIZE];
    if (!date) {
        LK_TRY(lk_date_today(today));
        date = today;
    }
    if (!has_form(date))
        return lk_fail(LK_ERR_ARGUMENT, "the date is \"%.60s\"; expected YYYY-MM-DD", date);
    const struct tm given = {.tm_year = (int)strtol(date, NULL, 10) - 1900,
                             .tm_mon = (int)strtol(date + 5, NULL, 10) - 1,
                             .tm_mday = (int)strtol(date + 8, NULL, 10)};
    *day = given;
    (void)timegm(day); /* which adds the weekday, and moves a day that does not exist */
    if (day->tm_mon != given.tm_mon || day->tm_mday != given.tm_mday)
        return lk_fail(LK_ERR_ARGUMENT, "the date is %s, but there is no such day", date);
    return LK_OK;
}

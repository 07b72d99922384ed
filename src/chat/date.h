/* Dates for chat templates. */
#ifndef LK_CHAT_DATE_H
#define LK_CHAT_DATE_H

#include "base/status.h"

#include <time.h>

/* The start of a day that is given as YYYY-MM-DD, or of today in UTC if `date` is NULL. */
lk_status lk_date_read(const char *date, struct tm *day);

#endif

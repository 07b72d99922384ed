/* The rules of the suite of masks, each with a text that follows it. */
#ifndef BENCH_MASK_CASES_H
#define BENCH_MASK_CASES_H

#include <stdbool.h>

typedef struct mask_case {
    const char *name;
    bool is_schema;
    const char *rule, *text;
} mask_case;

#define PROSE                                                                                     \
    "The ferry left the northern harbour at dawn and followed the coast for most of the morning " \
    "while the passengers read or slept and the crew checked the lines again before the weather " \
    "turned and the islands disappeared behind a wall of rain"

/* Only the peer reads the first member: like us, it then takes no white space but spaces. */
#define OBJECT                                                            \
    "{\"x-guidance\":{\"whitespace_pattern\":\" \"},\"type\":\"object\"," \
    "\"additionalProperties\":false,"

static const mask_case mask_cases[] = {
    {"regex log", false,
     "([0-9]{4}-[0-9]{2}-[0-9]{2} (INFO|WARN|ERROR) [a-z0-9._]+@[a-z]+\\.(com|org)\\n)+",
     "2031-04-17 INFO maria.lind@example.com\n2031-04-18 ERROR t_okafor92@example.org\n"
     "2031-05-02 WARN support@example.com\n"},
    {"regex lines", false, "(- [^\\n]+\\n){3}",
     "- " PROSE ".\n- Überfahrt nach Åland, 12 €.\n- 渡轮在黎明时分离开了港口。\n"},
    {"regex .{1,400}", false, ".{1,400}", PROSE},
    {"regex [A-Za-z ]{1,300}", false, "[A-Za-z ]{1,300}\\.", PROSE "."},
    {"regex 60 words", false, "([A-Za-z0-9']+ ){1,60}[a-z]+\\.", PROSE "."},
    {"regex letters", false, "[\\p{L} ,]{1,300}\\.", PROSE "."},
    {"schema person", true,
     OBJECT "\"properties\":{\"name\":{\"type\":\"string\"},\"age\":{\"type\":\"integer\","
            "\"minimum\":0,\"maximum\":150},\"role\":{\"enum\":[\"admin\",\"editor\",\"guest\"]},"
            "\"active\":{\"type\":\"boolean\"},\"bio\":{\"type\":\"string\"}},"
            "\"required\":[\"name\",\"age\",\"role\"]}",
     "{\"name\": \"Maria Lindqvist\", \"age\": 47, \"role\": \"editor\", \"active\": true, "
     "\"bio\": \"" PROSE "\"}"},
    {"schema lengths", true,
     OBJECT "\"properties\":{\"title\":{\"type\":\"string\",\"minLength\":5,\"maxLength\":80},"
            "\"body\":{\"type\":\"string\",\"maxLength\":1000}},\"required\":[\"title\",\"body\"]}",
     "{\"title\": \"A crossing in the rain\", \"body\": \"" PROSE ".\\n" PROSE "\"}"},
    {"schema order", true,
     OBJECT "\"properties\":{\"id\":{\"type\":\"string\",\"format\":\"uuid\"},\"day\":{\"type\":"
            "\"string\",\"format\":\"date\"},\"items\":{\"type\":\"array\",\"maxItems\":20,"
            "\"items\":{\"type\":\"object\",\"additionalProperties\":false,\"properties\":{\"sku\":"
            "{\"type\":\"string\",\"pattern\":\"^[A-Z]{3}-[0-9]{4}$\"},\"name\":{\"type\":"
            "\"string\"},\"price\":{\"type\":\"number\"}},\"required\":[\"sku\",\"name\","
            "\"price\"]}}},\"required\":[\"id\",\"day\",\"items\"]}",
     "{\"id\": \"3f2b8c1e-9a47-4d05-b6e2-71c0d8a5f934\", \"day\": \"2031-04-17\", \"items\": "
     "[{\"sku\": \"ROP-0412\", \"name\": \"Mooring line, ten metres\", \"price\": 34.5}, "
     "{\"sku\": \"LMP-7730\", \"name\": \"Deck lamp\", \"price\": 112}, "
     "{\"sku\": \"MAP-0019\", \"name\": \"Chart of the outer islands\", \"price\": 18.95}]}"},
};

#endif

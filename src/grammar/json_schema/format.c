/* Where validators differ on a format, its regex has only the strings that they all take. */
#include "grammar/json_schema/format.h"

#include "grammar/json_schema/scope.h"

#define YEAR "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
#define FOURTH "(?:0[48]|[2468][048]|[13579][26])" /* 04 to 96 */
#define LEAP_DAY "(?:[0-9]{2}" FOURTH "|" FOURTH "00)-02-29"
#define EARLY_DAY "(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])"
#define LATE_DAY "(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
#define DATE "(?:" YEAR "-(?:" EARLY_DAY "|" LATE_DAY ")|" LEAP_DAY ")"
#define CLOCK "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
#define TIME CLOCK ":[0-5][0-9](?:\\.[0-9]{1,9})?(?:Z|[+-]" CLOCK ")"
#define HEX "[0-9a-fA-F]"
#define UUID(version, variant) \
    HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}"

#define RFC_UUID(version) UUID(version, "[89abAB]")

/* RFC 3339, appendix A. With six digits, every duration fits Python's timedelta. */
#define AMOUNT "[0-9]{1,6}"
#define UNITS(a, b, c) \
    AMOUNT "(?:" a "(?:" AMOUNT b "(?:" AMOUNT c ")?)?|" b "(?:" AMOUNT c ")?|" c ")"
#define HOURS "T" UNITS("H", "M", "S")
#define DURATION "P(?:" UNITS("Y", "M", "D") "(?:" HOURS ")?|" HOURS "|" AMOUNT "W)"

/* RFC 4648, with padding, and with zeros for the bits that are left over. */
#define BASE64(digit) "(?:" digit "{4})*(?:" digit "[AQgw]==|" digit "{2}[AEIMQUYcgkosw048]=)?"

#define OCTET "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
#define IPV4 "(?:" OCTET "\\.){3}" OCTET
#define GROUP HEX "{1,4}"
#define GROUPS(count) "(?:" GROUP ":){" count "}"
#define UP_TO(count) "(?:" GROUP "(?::" GROUP "){0," count "})?" /* and one more */
#define IPV6                                                                                                                        \
    "(?:" GROUPS("7") GROUP                                                                                                         \
        "|::" UP_TO("6") "|" GROUPS("1") ":" UP_TO("5") "|" GROUPS("2") ":" UP_TO("4") "|" GROUPS("3") ":" UP_TO("3") "|" GROUPS(   \
            "4") ":" UP_TO("2") "|" GROUPS("5") ":" UP_TO("1") "|" GROUPS("6") ":" UP_TO("0") "|" GROUPS("7") ":|::(?:ffff:)?" IPV4 \
                                                                                                              ")"
#define IPV4_INTERFACE IPV4 "(?:/(?:3[0-2]|[12]?[0-9]))?"
#define IPV6_INTERFACE IPV6 "(?:/(?:12[0-8]|1[01][0-9]|[1-9]?[0-9]))?"

/* A network's host bits are 0. These are the ones whose last bits fill an octet, half of one, or a
 * group of IPv6. */
#define HALF "(?:0|16|32|48|64|80|96|112|128|144|160|176|192|208|224|240)"
#define IPV4_NETWORK                                                                         \
    "0\\.0\\.0\\.0/0|" OCTET "\\.(?:0\\.0\\.0/(?:[89]|1[01])|" HALF "\\.0\\.0/1[2-5]|" OCTET \
    "\\.(?:0\\.0/1[6-9]|" HALF "\\.0/2[0-3]|" OCTET "\\.(?:0/2[4-7]|" HALF                   \
    "/(?:2[89]|3[01])|" OCTET "/32)))"
#define IPV6_NETWORK                                                                \
    "::/0|" GROUPS("1") ":/16|" GROUPS("1,2") ":/32|" GROUPS("1,3") ":/48|" GROUPS( \
        "1,4") ":/(?:64|80|96|112)|" IPV6 "/128"

/* RFC 1123. Hyphens in a label's third and fourth places would start Punycode. */
#define ALNUM "[A-Za-z0-9]"
#define INNER "[A-Za-z0-9-]"
#define LABEL \
    ALNUM "(?:(?:" INNER "(?:" INNER "|(?:" ALNUM INNER "|-" ALNUM ")" INNER "{0,58})?)?" ALNUM ")?"
#define HOSTNAME LABEL "(?:\\." LABEL ")*"
#define DOMAIN "(?:" LABEL "\\.)+[A-Za-z]{2,24}"
#define ATOM "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]"
#define EMAIL "(?=[^@]{1,64}@)" ATOM "+(?:\\." ATOM "+)*@" DOMAIN

/* RFC 3986. */
#define CHARACTER(more) "(?:[A-Za-z0-9._~!$&'()*+,;=" more "-]|%" HEX "{2})"
#define PORT "(?::(?:[1-5]?[0-9]{1,4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?"
#define AUTHORITY "(?:" CHARACTER(":") "*@)?(?:" CHARACTER("") "+|\\[" IPV6 "\\])" PORT
#define SEGMENTS "(?:/" CHARACTER(":@/") "*)?"
#define ROOTED "//" AUTHORITY SEGMENTS "|/(?:(?://|" CHARACTER(":@") ")" CHARACTER(":@/") "*)?"
#define QUERY "(?:\\?" CHARACTER(":@/?") "*)?(?:#" CHARACTER(":@/?") "*)?"
#define SCHEME "[A-Za-z][A-Za-z0-9+.-]*:"
#define URI SCHEME "(?:" ROOTED "|" CHARACTER(":@") "+" SEGMENTS ")" QUERY
#define URI_REFERENCE              \
    "(?:(?:" SCHEME ")?(?:" ROOTED \
    ")|(?:" SCHEME CHARACTER(":@") "+|" CHARACTER("@") "+)" SEGMENTS ")?" QUERY
#define HTTP_URL "https?://(?:" DOMAIN "|localhost|" IPV4 ")" PORT SEGMENTS QUERY

/* RFC 6570 and 6901. */
#define VARIABLE "[A-Za-z0-9_]+(?:\\.[A-Za-z0-9_]+)*(?:\\*|:[1-9][0-9]{0,2})?"
#define URI_TEMPLATE                                                                         \
    "(?:[]A-Za-z0-9._~!$&()*+,;=:@/?#[-]|%" HEX "{2}|\\{[+#./;?&]?" VARIABLE "(?:," VARIABLE \
    ")*\\})*"
#define POINTER "(?:/(?:[^~]|~[01])*)?"

/* What ECMA-262 and Python read alike, with groups that do not nest. */
#define ESCAPE "\\\\[]dDsSwWnrt$()*+./?[\\\\^{|}]"
#define CLASS "\\[\\^?(?:a-[fz]|A-[FZ]|[01]-9|[A-Za-z0-9_ !#$%*+,./:=?@]|" ESCAPE ")+-?\\]"
#define SET "[^]$()*+?[\\\\^{|}\\x00-\\x1f]|" ESCAPE "|" CLASS
#define QUANTIFIER "(?:(?:[*+?]|\\{(?:[0-9]{1,2},?|[0-9],[1-9][0-9])\\})[?]?)?"
#define SEQUENCE(item) "(?:[$^|]|(?:" item ")" QUANTIFIER ")*"
#define REGEX SEQUENCE(SET "|\\((?:\\?:)?" SEQUENCE(SET) "\\)")

#define COLOR                                                                               \
    "#" HEX "{3}(?:" HEX "{3})?|aqua|black|blue|fuchsia|gray|green|lime|maroon|navy|olive|" \
    "orange|purple|red|silver|teal|white|yellow"

static const lk_format formats[] = {
    {"date", .regex = DATE},
    {"time", CLOCK ":[0-5][0-9]", .drafts = LK_DRAFT_3},
    {"time", TIME, .drafts = LK_DRAFTS_FROM_4},
    {"time", .regex = NULL}, /* a reference joins drafts that disagree on it */
    {"date-time", .regex = DATE "T" TIME},
    {"duration", .regex = DURATION},
    {"uuid", .regex = UUID(HEX, HEX)},
    {"email", EMAIL, .max_length = 254},
    {"idn-email", EMAIL, .max_length = 254},
    {"hostname", HOSTNAME, .max_length = 253},
    {"host-name", HOSTNAME, .max_length = 253},
    {"idn-hostname", HOSTNAME, .max_length = 253},
    {"ipv4", .regex = IPV4},
    {"ip-address", .regex = IPV4},
    {"ipv6", .regex = IPV6},
    {"uri", .regex = URI},
    {"iri", .regex = URI},
    {"uri-reference", .regex = URI_REFERENCE},
    {"iri-reference", .regex = URI_REFERENCE},
    {"uri-template", .regex = URI_TEMPLATE},
    {"json-pointer", .regex = POINTER},
    {"relative-json-pointer", .regex = "(?:0|[1-9][0-9]{0,8})(?:#|" POINTER ")"},
    {"regex", .regex = REGEX},
    {"color", COLOR, .drafts = LK_DRAFT_3 | LK_DRAFT_UNDECLARED}, /* also Pydantic's */

    /* OpenAPI's and Ajv's. */
    {"byte", .regex = BASE64("[A-Za-z0-9+/]")},
    {"url", .regex = URI},

    /* Pydantic's. */
    {"base64", .regex = BASE64("[A-Za-z0-9+/]")},
    {"base64url", .regex = BASE64("[A-Za-z0-9_-]")},
    {"uuid1", .regex = RFC_UUID("1")},
    {"uuid3", .regex = RFC_UUID("3")},
    {"uuid4", .regex = RFC_UUID("4")},
    {"uuid5", .regex = RFC_UUID("5")},
    {"uuid6", .regex = RFC_UUID("6")},
    {"uuid7", .regex = RFC_UUID("7")},
    {"uuid8", .regex = RFC_UUID("8")},
    {"name-email", "[A-Za-z]+(?: [A-Za-z]+)* <" EMAIL ">|" EMAIL, .max_length = 254},
    {"http-url", .regex = HTTP_URL},
    {"multi-host-uri", .regex = URI},
    {"ipvanyaddress", .regex = IPV4 "|" IPV6},
    {"ipv4interface", .regex = IPV4_INTERFACE},
    {"ipv6interface", .regex = IPV6_INTERFACE},
    {"ipvanyinterface", .regex = IPV4_INTERFACE "|" IPV6_INTERFACE},
    {"ipv4network", .regex = IPV4_NETWORK},
    {"ipv6network", .regex = IPV6_NETWORK},
    {"ipvanynetwork", .regex = IPV4_NETWORK "|" IPV6_NETWORK},
    {"fraction", .regex = "-?[0-9]{1,20}(?:/[1-9][0-9]{0,19}|\\.[0-9]{1,20})?"},
    {"zoneinfo", .regex = NULL},
};

const lk_format *lk_format_find(const char *name, unsigned drafts)
{
    for (const lk_format *format = formats; format < formats + LK_COUNT(formats); format++)
        if (!strcmp(name, format->name) && (!format->drafts || !(drafts & ~format->drafts)))
            return format;
    return NULL;
}

/* Automata for multiples. Numbers are scaled to integers, and a state is the number of digits that
 * are left with the remainder of those so far. */
#include "grammar/json_schema/decimal.h"

#include "base/map.h"

#define DIGITS 15
#define MAX_DECIMALS 12
#define MAX_MODULUS UINT32_MAX
#define FREE_DECIMALS 6 /* for numbers that need only lack a divisor */
#define MAX_ZEROS 2     /* after the last decimal that counts */

static uint64_t power_of_ten(int exponent)
{
    uint64_t power = 1;
    while (exponent--)
        power *= 10;
    return power;
}

static uint64_t gcd(uint64_t a, uint64_t b)
{
    while (b) {
        const uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* 0 stands for no divisor. It saturates. */
static uint64_t lcm(uint64_t a, uint64_t b)
{
    if (!a || !b)
        return a | b;
    a /= gcd(a, b);
    return a > UINT64_MAX / b ? UINT64_MAX : a * b;
}

/* The magnitude in units of 10^-decimals, without its fraction, or 10^DIGITS if that is less. */
static uint64_t scaled(const lk_decimal *number, int decimals)
{
    if (number->sign && number->point + decimals > DIGITS)
        return power_of_ten(DIGITS);
    uint64_t value = 0;
    for (int i = 0; i < number->point + decimals; i++)
        value = value * 10 + (uint64_t)lk_decimal_digit(number, i);
    return value;
}

static int decimals_of(const lk_decimal *number)
{
    return number->count > number->point ? number->count - number->point : 0;
}

static int rescale(lk_multiples *m, int decimals)
{
    for (; m->decimals < decimals && lcm(m->of, m->not_of) <= MAX_MODULUS; m->decimals++) {
        m->of *= 10;
        m->not_of *= 10;
    }
    return m->decimals <= MAX_DECIMALS && lcm(m->of, m->not_of) <= MAX_MODULUS;
}

int lk_multiples_add(lk_multiples *m, const lk_decimal *divisor, int must_divide)
{
    if (decimals_of(divisor) > MAX_DECIMALS || !rescale(m, decimals_of(divisor)))
        return 0;
    const uint64_t units = scaled(divisor, m->decimals);
    if (must_divide)
        m->of = lcm(m->of, units);
    else if (!m->not_of || m->not_of % units == 0)
        m->not_of = units;
    else if (units % m->not_of)
        return 0;
    return rescale(m, m->of ? 0 : FREE_DECIMALS);
}

int lk_decimal_divides(const lk_decimal *divisor, const lk_decimal *number, int expected)
{
    /* In units of the divisor's last digit. */
    const int decimals = divisor->count - divisor->point;
    if (!number->sign || divisor->count > DIGITS)
        return !number->sign && expected;
    const uint64_t units = scaled(divisor, decimals);
    uint64_t rest = 0;
    for (int i = 0; i < number->point + decimals; i++)
        rest = (rest * 10 + (uint64_t)lk_decimal_digit(number, i)) % units;
    const int divides = !rest && number->count <= number->point + decimals;
    if (expected)
        return divides;
    /* Readers divide doubles, and a quotient with more digits may round to a whole one. */
    return !divides && number->count <= DIGITS && number->point + decimals <= DIGITS &&
           number->point > -DIGITS;
}

typedef struct builder {
    lk_nfa *nfa;
    lk_multiples multiples;
    uint64_t low, high;  /* both included */
    lk_node next, zeros; /* `zeros` may come after the last decimal that counts */
    lk_map known;
} builder;

static int fits(const builder *b, uint64_t value)
{
    const lk_multiples *m = &b->multiples;
    return value >= b->low && value <= b->high && value % m->of == 0 &&
           (!m->not_of || value % m->not_of);
}

static int has_multiple(uint64_t divisor, uint64_t first, uint64_t count)
{
    return (divisor - first % divisor) % divisor < count;
}

/* NOLINTBEGIN(misc-no-recursion): to DIGITS */

static lk_node after_digit(builder *b, uint64_t base, int left);

/* A digit from `least` up, after those of `base`, with `left` more to its right. */
static lk_node digit(builder *b, uint64_t base, int left, unsigned least)
{
    lk_node entry = LK_NFA_DEAD, run = LK_NFA_DEAD;
    for (unsigned d = least, first = least; d <= 10; d++) {
        const lk_node next =
            d < 10 ? after_digit(b, base + d * power_of_ten(left), left) : LK_NFA_DEAD;
        if (next == run)
            continue;
        entry = lk_nfa_either(
            b->nfa, entry,
            lk_nfa_range(b->nfa, (uint8_t)('0' + first), (uint8_t)('0' + d - 1), run));
        run = next;
        first = d;
    }
    return entry;
}

static lk_node build_rest(builder *b, uint64_t base, int left)
{
    const int decimals = b->multiples.decimals;
    if (!left)
        return fits(b, base) ? b->zeros : LK_NFA_DEAD;
    lk_node digits = digit(b, base, left - 1, 0);
    if (left == decimals)
        digits = lk_nfa_text(b->nfa, ".", 1, digits);
    return lk_nfa_either(b->nfa, digits, left <= decimals && fits(b, base) ? b->next : LK_NFA_DEAD);
}

/* The rest of the numbers from `base` on that differ from it only in their last `left` digits. */
static lk_node after_digit(builder *b, uint64_t base, int left)
{
    const lk_multiples *m = &b->multiples;
    const uint64_t count = power_of_ten(left), last = base + count - 1;
    if (last < b->low || base > b->high || !has_multiple(m->of, base, count) ||
        b->nfa->status != LK_OK)
        return LK_NFA_DEAD;
    if (base < b->low || last > b->high)
        return build_rest(b, base, left);
    const int may_meet = m->not_of && has_multiple(m->not_of, base, count);
    const uint32_t place = (uint32_t)(2 * left + may_meet);
    const uint32_t remainder = (uint32_t)(base % (may_meet ? lcm(m->of, m->not_of) : m->of));
    const lk_map_entry *known = lk_map_find(&b->known, place, remainder);
    if (known)
        return (lk_node)known->id;
    const lk_node rest = build_rest(b, base, left);
    lk_map_entry *entry;
    lk_nfa_hole(b->nfa); /* so that dead ends count towards the limit on nodes too */
    if (b->nfa->status == LK_OK &&
        (b->nfa->status = lk_map_add(&b->known, place, remainder, &entry)) == LK_OK)
        entry->id = (int32_t)rest;
    return rest;
}

/* NOLINTEND(misc-no-recursion) */

/* The numbers from `low` up to `high`, which have this sign, without it. Zero has none. */
static lk_node magnitudes(builder *b, lk_decimal low, lk_decimal high, int sign)
{
    const int decimals = b->multiples.decimals;
    lk_decimal_round(&low, decimals, sign);
    lk_decimal_round(&high, decimals, -sign);
    if (high.sign == -sign)
        return LK_NFA_DEAD;
    b->low = low.sign == sign ? scaled(&low, decimals) : sign < 0;
    b->high = scaled(&high, decimals);
    lk_node entry = LK_NFA_DEAD;
    for (int left = decimals; left < DIGITS; left++)
        entry = lk_nfa_either(b->nfa, entry, digit(b, 0, left, left > decimals));
    return entry;
}

lk_node lk_nfa_multiples(lk_nfa *nfa, const lk_interval *interval, lk_multiples multiples,
                         int allows_point, lk_node next)
{
    builder b = {nfa, multiples, .next = next, .zeros = next};
    b.multiples.of += !multiples.of;
    if (!allows_point) { /* an integer has the factors 2 and 5 of a divisor's decimals anyway */
        const uint64_t unit = power_of_ten(multiples.decimals);
        b.multiples = (lk_multiples){0, b.multiples.of / gcd(b.multiples.of, unit),
                                     multiples.not_of / gcd(multiples.not_of, unit)};
    }
    for (int i = 0; allows_point && i < MAX_ZEROS; i++) {
        lk_node zero = lk_nfa_text(nfa, "0", 1, b.zeros);
        if (i == MAX_ZEROS - 1 && !multiples.decimals)
            zero = lk_nfa_text(nfa, ".", 1, zero);
        b.zeros = lk_nfa_either(nfa, next, zero);
    }
    const lk_node up = magnitudes(&b, interval->low, interval->high, 1);
    const lk_node down = magnitudes(&b, interval->high, interval->low, -1);
    free(b.known.buckets);
    return lk_nfa_either(nfa, up, lk_nfa_text(nfa, "-", 1, down));
}

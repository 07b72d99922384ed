/* Guards from GBNF grammars. */
#include "grammar/gbnf/gbnf.h"
#include "grammar/text_guard.h"

lk_status lk_guard_from_grammar(const lk_vocabulary *vocabulary, lk_text source,
                                const lk_text_guard_params *given, lk_guard **guard)
{
    lk_text_guard_params params;
    LK_TRY(lk_text_guard_begin(vocabulary, given, &params, guard));
    if (source.size)
        LK_TRY(LK_NEED(source.data));
    lk_gbnf grammar;
    lk_nfa nfa;
    lk_nfa_init(&nfa);
    lk_status status = lk_gbnf_parse((lk_span){source.data, source.size}, &grammar);
    if (status == LK_OK)
        status = lk_gbnf_check_recursion(&grammar);
    if (status != LK_OK)
        nfa.status = status;
    const lk_node start = lk_nfa_gbnf(&nfa, &grammar);
    lk_gbnf_free(&grammar);
    return lk_guard_from_nfa(vocabulary, &nfa, start, LK_TEXT_PLAIN, &params, guard);
}

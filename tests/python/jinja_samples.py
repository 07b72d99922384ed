"""Seeded random templates, which mix every type with every operation."""

import random

from chat_tools import ASK, CALLS, PLAN, SYSTEM

VARIABLES = {
    "s": " Straße, İstanbul: ΟΔΟΣ 'a' \"b\" <&>\t\x1c\x7f\xa0😀\r\nit's-two (words)\n\n",
    "t": "a,b,,a b",
    "n": 3,
    "f": -2.5,
    "big": 2**70,
    "words": ["b", "A", "a", "", "C"],
    "numbers": [3, 1.0, True, -4, 1],
    "d": {"b": 1, "A": [1, {"x": None}], "items": "own", "pop": 2, "": {}},
    "wide": {f"k{i}": i for i in range(12)},
}
CHAT = {"messages": [SYSTEM, ASK, *CALLS], "tools": [PLAN], "variables": VARIABLES}

STRINGS = ["s", "t", "''", "'a'", "' '", "','", "'ab\\n'", "' 1_2 '", "'-1.5e1'", "'%s|%d%%'"]
STRINGS += ["'{}{{{a}'", "'{1}{0}'", "'role'", "'é'", "('<' | safe)", "'k11'", "'inf'", "'.5'"]
NUMBERS = ["0", "1", "2", "-1", "-3", "n", "f", "0.1", "1e16", "7.0", "true", "false", "0x10"]
LISTS = ["words", "numbers", "messages", "[]", "(1,)", "(1, 'a')", "range(1, 7, 2)", "[[2], [1]]"]
LISTS += ["d.keys()", "d.items()", "wide.values()", "('a', ' ')"]
OTHERS = ["d", "wide", "{}", "{1: 2, 1.0: 3, none: 4}", "none", "nothing", "big", "tools[0]"]

# S, N, L and X stand for a string, a number, a list and anything, but each may be anything.
FORMS = {
    "S": """S + S; X ~ X; S * N; S % X; S % (X, N); S[N]; S[N:]; S[:N]; S[N:N]; S[N:N:N]; S[::-1];
        X | string; X | trim; S | trim(S); X | upper; X | lower; X | title; X | capitalize; X | e;
        X | safe; S | replace(S, X); S | replace(S, S, N); L | join; L | join(S); S | format(X, N);
        L | join(S, attribute=S); S | indent; S | indent(N, X); S | indent(S, blank=X); S | reverse;
        X | tojson; X | tojson(indent=N); X | tojson(X, sort_keys=X); S.strip(); S.lstrip(S);
        X | tojson(separators=(S, S), indent=S); S.rstrip(S); S.replace(S, S); S.replace(S, S, N);
        S.upper(); S.lower(); S.title(); S.capitalize(); S.join(L); S.format(X, X, a=X);
        S.removeprefix(S); S.removesuffix(S)""",
    "N": """N + N; N - N; N * N; N / N; N // N; N % N; n ** N; f ** N; -N; +N; X | length; X | int;
        X | float; S | int(X); N | abs; L | sum; L | sum(start=X); L | min; L | max(X); S.find(S);
        S.rfind(S); S.count(S); L.count(X); L.index(X); X == X; X != X; N < N; S <= S; L > L;
        N < N <= N; X in X; S in S; X not in L; not X; S.startswith(X); S.endswith(X); X is defined;
        X is none; X is boolean; X is integer; X is float; X is number; X is string; X is mapping;
        X is sequence; X is iterable; X is callable; X is true; X is not false; X is sameas(X);
        N is odd; N is even; N is divisibleby(N); X is in(L); X is eq(X); N is ge(N)""",
    "L": """L + L; L * N; [X, X]; (X, X); L[N:]; L[N:N]; L[N:N:N]; L[::-1]; X | list; L | sort;
        L | sort(N, X); L | sort(attribute=S); X | dictsort; X | dictsort(X, 'value', N); range(N);
        range(N, N, N); X | items | list; X | reverse | list; L | unique | list; L | select | list;
        L | reject('string') | list; L | select('in', L) | list; L | map('upper') | list;
        L | map(attribute=S) | list; L | map(attribute='a.0', default=X) | list; X | select;
        X | select; L | selectattr(S) | list; L | rejectattr('role', '==', 'tool') | list;
        S.split(S); S.split(S, N); S.rsplit(S, N); S.rsplit(none, N); S.split(maxsplit=N);
        S.split(); S.splitlines(); S.splitlines(N)""",
    "X": """X and X; X or X; X if X else X; X if X; X | default(X); X | d(X, X); X | first;
        L[N]; X[X]; X.role; X.items; X.pop; X.title; X.A; X['items']; X.0; X.get(X); d.get(S, X);
        X | last; {S: X, N: X}; dict(a=X); dict(X); namespace(a=X).a""",
}
FORMS = {kind: [form.strip() for form in forms.split(";")] for kind, forms in FORMS.items()}
ATOMS = {"S": STRINGS, "N": NUMBERS, "L": LISTS, "X": OTHERS}


def expression(rng, depth, kind="X"):
    if kind == "X" or rng.random() < 0.08:
        kind = rng.choice("SNLX")
    if not depth:
        return rng.choice(ATOMS[kind])

    def operand(kind):
        inner = expression(rng, rng.randrange(depth), kind)
        return inner if rng.random() < 0.1 else f"({inner})"  # so that precedence counts too

    return "".join(operand(c) if c in ATOMS else c for c in rng.choice(FORMS[kind]))


def tag(rng, inside, ends="%%"):
    start, end = rng.choice(["", "", "-", "+"]), rng.choice(["", "", "-", "+" * (ends != "{}")])
    return f"{{{ends[0]}{start} {inside} {end}{ends[1]}}}"


def statements(rng, depth, in_loop=False):
    """For scopes, the flow of control and white space."""
    name, other = rng.choices(["a", "b", "n", "t"], k=2)
    value = rng.choice([other, f"{other} ~ 1", "ns.v", "2", "m(1) if m else 0"])
    attributes = "index index0 first last length revindex revindex0 previtem nextitem cycle(1,2)"
    tests = [other, f"not {other}", "ns.v | string | length is odd"]

    def block(start, end, in_loop=in_loop, middles=()):
        parts = [start, *(middle for middle in middles if rng.random() < 0.4)]
        bodies = (tag(rng, part) + statements(rng, depth - 1, in_loop) for part in parts)
        return "".join(bodies) + tag(rng, end)

    choices = [
        lambda: "".join(rng.choices([" ", "\t", "\n", "\n", "\r\n", "x", "\xa0", "}"], k=3)),
        lambda: rng.choice(["\n  ", "\n", " "]),
        lambda: tag(rng, value, "{}"),
        lambda: tag(rng, "{{ note", "##"),
        lambda: tag(rng, f"set {rng.choice([name, name, 'ns.v'])} = {value}"),
        lambda: tag(rng, f"set {name}, {other} = {value}, 5"),
    ]
    if in_loop:
        choices.append(lambda: tag(rng, f"loop.{rng.choice(attributes.split())}", "{}"))
        jump = rng.choice(["break", "continue"])
        choices.append(lambda: f"{{% if {rng.choice(tests)} %}}{{% {jump} %}}{{% endif %}}")
    if depth:
        loop = f"for {name} in {rng.choice(['range(3)', '[]', 'words'])}"
        choices += [
            lambda: block(f"if {rng.choice(tests)}", "endif", middles=["elif a", "else"]),
            lambda: block(loop + rng.choice(["", f" if {rng.choice(tests)}"]), "endfor", True),
            lambda: block(loop, "endfor", in_loop, ["else"]),
            lambda: block(f"macro m({name}, z={other})", "endmacro", False),
            lambda: block(rng.choice([f"set {name}", f"set {name} | trim"]), "endset", False),
            lambda: block("filter upper | trim", "endfilter", False),
            lambda: block("generation", "endgeneration", False),
            lambda: "{% raw %}\n {{ a }}\n " + tag(rng, "endraw"),
        ]
    return "".join(rng.choice(choices)() for _ in range(rng.randint(1, 5)))


def expressions(seed, count):
    rng = random.Random(seed)
    return [f"{{{{ [{expression(rng, rng.randint(1, 3))}] }}}}" for _ in range(count)]


def programs(seed, count):
    rng = random.Random(seed)
    return ["{% set ns = namespace(v=0) %}" + statements(rng, 3) for _ in range(count)]

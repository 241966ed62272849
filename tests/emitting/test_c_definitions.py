"""The scanner that splits C into its definitions, on C that no template has written yet."""

import itertools

import pytest

from support.paths import ROOT
from tessgen.emitting.c_definitions import ScanError, prune, scan

# Each is one piece, with the private names that it defines.
DEFINITIONS = {
    "static int one(void) { return 1; } /* a trailing comment */\n": "one",
    "static int two(void) { return 2; } // and another } kind;\n": "two",
    "static int three; /* a trailing comment\n\n                   * that goes on */\n": "three",
    "/* A comment.\n\n   With a blank line, a } and a ; */\nstatic int commented;\n": "commented",
    "// A comment's \\\nstatic int second_line;\nstatic int after_it;\n": "after_it",
    "static void forward(int, const char *);\n": "forward",
    "INLINE const int *\nwrapped(int a,\n        int b[static 4])\n{\n    if (a) {\n    }\n\n}\n": "wrapped",
    "static inline __attribute__((always_inline, aligned(16))) void before(void) {}\n": "before",
    "__attribute__((noinline)) static void first(void) {}\n": "first",
    "static void after(void) __attribute__((cold));\n": "after",
    "static const _Alignas(32) char aligned[4] __attribute__((unused)) = {1, 2};\n": "aligned",
    "typedef float lanes __attribute__((vector_size(16), may_alias));\n": "lanes",
    'static const char text[] = "}; \\" /* {";\n': "text",
    "static int letters(int c) { return c == '}' || c == ';' || c == '\"' || c == '\\''; }\n": "letters",
    "static int remarks(void)\n{\n    /* } it's */\n    return 0; // };\n}\n": "remarks",
    "static int branches(void)\n{\n#if A /* { */\n    return 1;\n#endif\n}\n": "branches",
    "static const int a = (1, 2), *const b, c[2][1] = {{1}, {2}}, d(int, int);\n": "a b c d",
    "static unsigned const long long constant, integer;\n": "constant integer",
    "static _Thread_local number const *_Atomic qualified;\n": "qualified",
    "static const int *literal = (const int[]){1, 2};\n": "literal",
    "static const struct other instance = {.x = 1};\n": "instance",
    "static struct other made(void) { return (struct other){0}; }\n": "made",
    "enum { RED, GREEN = MAX(1, RED), /* , NOT */ BLUE = ',', };\n": "RED GREEN BLUE",
    "enum shade{DARK};\n": "shade DARK",
    "typedef enum { ON, OFF } state;\n": "ON OFF state",
    "static const enum { UP, DOWN } ways[] = {DOWN, UP};\n": "UP DOWN ways",
    "struct point { int x, y; int (*call)(void); struct { int z; } inner; };\n": "point",
    "struct __attribute__((packed)) tight { char x; } __attribute__((aligned(2)));\n": "tight",
    "typedef union both { int x; float y; } both_t, *both_p;\n": "both both_t both_p",
    "static const struct { int x; } rows[] = {{1}, {2}};\n": "rows",
    "#define PLAIN 1 /* with a comment\n                   of two lines */\n": "PLAIN",
    "#define TWO_LINES(x) \\\n    do { x; } while (0)\n": "TWO_LINES",
    '/* Why. */\n#  define OPEN { "/*"\n': "OPEN",
    "#define \\\n    LATE 1\n": "LATE",
    # What others can see has no private name.
    "int entry(int x[static 1]) { static int calls; return calls; }\n": "",
    "extern const int table[];\n": "",
    'extern "C" int linked(void) { return 0; }\n': "",
    "struct declared;\n": "",
    "struct shared { int x; } visible;\n": "",
    '_Static_assert(sizeof(int) == 4, "static; }");\n': "",
    "#include <stddef.h>\n": "",
    "#error it's wrong\n": "",
}


def pieces(source):
    found = scan(source)
    assert "".join(piece.text for piece in found) == source
    return [(piece.text, " ".join(piece.names)) for piece in found if piece.text.strip()]


@pytest.mark.parametrize("text", DEFINITIONS, ids=lambda text: text[:40])
def test_a_definition_is_one_piece_whatever_its_neighbours(text):
    own = text, DEFINITIONS[text]
    assert pieces(text) == [own]
    assert pieces(text.rstrip()) == [(text.rstrip(), DEFINITIONS[text])]
    for other, gap in itertools.product(DEFINITIONS.items(), ("", "\n")):
        assert pieces(other[0] + gap + text) == [other, own]


@pytest.mark.parametrize("path", sorted((ROOT / "tests" / "golden").glob("*.c")), ids=lambda path: path.name)
def test_the_pieces_of_a_real_source_add_up_and_all_are_needed(path):
    source = path.read_text()
    assert any(names for _, names in pieces(source))
    assert prune(source) == source


@pytest.mark.parametrize("text", [text for text, names in DEFINITIONS.items() if names])
def test_a_private_definition_stays_only_if_one_of_its_names_is_used(text):
    assert prune(f"int above;\n{text}int below;\n") == "int above;\nint below;\n"
    for name in DEFINITIONS[text].split():
        source = f"{text}int user(void) {{ return {name}; }}\n"
        assert prune(source) == source


def test_definitions_on_one_line_are_apart():
    source = "static int a; /* x */ static int b; /* y */\nint c = b;\n"
    assert [names for _, names in pieces(source)] == ["a", "b", ""]
    assert prune(source).lstrip() == "/* x */ static int b; /* y */\nint c = b;\n"


def test_a_comment_before_a_blank_line_belongs_to_nothing():
    heading = "/* A heading.\n\n   It goes on. */\n// And on.\n\n"
    assert prune(f"{heading}/* Its own. */\nstatic int unused;\n\n/* The end. */\n") == (
        f"{heading}/* The end. */\n"
    )


def test_pruning_follows_uses_through_macros_and_forward_declarations():
    kept = """\
typedef int number;
static number odd(number);
static number even(number n) { return !n || odd(n - 1); }
static number odd(number n) { return n && even(n - 1); }
#define IS_EVEN(n) \\
    even(n)
int entry(int n) { return IS_EVEN(n); }
"""
    circle = "static int ping(void);\nstatic int pong(void) { return ping(); }\n"
    assert prune(f"{circle}{kept}static int ping(void) {{ return pong() + odd(1); }}\n") == kept


@pytest.mark.parametrize("mention", ["0 /* f */", '"f"[0]', "'f'", "p.f", "1.f", "0xf", "ff", "f_1"])
def test_a_mention_is_not_a_use(mention):
    user = f"int user(void) {{ return {mention}; }}\n"
    assert prune(f"static int f;\n{user}") == user


@pytest.mark.parametrize("opening", ['extern "C" {', 'extern "C"\n{', 'extern  "C"{'])
def test_definitions_inside_a_linkage_are_at_file_scope(opening):
    start, end = f"#ifdef __cplusplus\n{opening}\n#endif\n", "#ifdef __cplusplus\n}\n#endif\n"
    assert prune(f"{start}static int unused;\nint entry(void);\n{end}") == f"{start}int entry(void);\n{end}"


def private_names(source):
    return [name for piece in scan(source) for name in piece.names]


def test_a_macro_under_a_condition_is_not_private():
    conditional = "#ifndef A\n#  if B\n#    define A 1\n#  endif\n#  define C needed\n#endif\n"
    source = f"static int needed;\n{conditional}#define D 4\n"
    assert private_names(source) == ["needed", "D"]
    assert prune(source) == f"static int needed;\n{conditional}"


def test_a_struct_under_a_condition_is_neither_renamed_nor_pruned():
    shared = "#ifndef SHARED\n#define SHARED\n/* Why. */\nstruct shared { int x; };\n#endif\n"
    source = f"{shared}struct own {{ int x; }};\n"
    assert private_names(source) == ["own"]
    assert prune(source) == shared


def test_private_names_come_in_order():
    source = "struct s { int x; };\nstatic int f(void);\n#define M 1\nenum e { A };\nstatic int f(void) {}\n"
    assert private_names(f"{source}int entry;\n") == ["s", "f", "M", "e", "A", "f"]


@pytest.mark.parametrize(
    "text",
    [
        "static int f(void) {",
        "static int f(void) {}}",
        '} extern "C" {',
        'extern "C" {',
        "static int f(void;",
        "static int f(void) {};",
        "static int unended = 1",
        "/* unended\nstatic int a;",
        'static char *a = "unended;',
        "static int;",
        "static const unsigned long;",
        "static struct tag;",
        "static int x MACRO;",
        "static int x MACRO = 1;",
        "static int x[2] MACRO(16);",
        "static int MACRO x;",
        "static number x MACRO;",
        "static struct tag *x MACRO;",
        "static int a, b MACRO;",
        "typedef int number MACRO;",
        "MACRO int f(void) {}",
        "DEFINE_HELPERS(float);",
        "static int (parenthesized);",
        "static int (*rows)[4];",
        "typedef int (*callback)(void);",
        'static int renamed __asm__("other");',
        "DEFINE_HELPERS(float)\nstatic int f(void) {}",
        "static int old(a) int a; {}",
        "static int a =\n#if A\n1;\n#else\n2;\n#endif",
        "/* first */ #define A 1\nstatic int a;",
        "#define",
        "#endif",
        "#if A",
        "static void f(void)\n{\n#define INSIDE 1\n}",
        "struct outer { enum { INNER } kind; };",
        "struct outer { struct inner { int x; } member; };",
        "enum {\n#if A\n    ONE,\n#endif\n};",
        "#define LOAD(type) load_##type",
    ],
)
def test_what_cannot_be_classified_is_refused(text):
    for source in (text, f"int above;\n{text}\nint below(void) {{}}\n"):
        with pytest.raises(ScanError):
            scan(source)

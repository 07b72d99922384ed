/* Runs the conformance program on the vectors in tests/data, and on damaged copies of them. */
#include <logitkit/device.h>

#include <setjmp.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define VECTORS TEST_DATA "/vectors"
#define FAMILIES 6
#define PATH_SIZE 4096

typedef struct report {
    int exit_status;
    unsigned long passed, failed, skipped;
} report;

static report run(const char *isa, const char *folder, int echo)
{
    FILE *output = tmpfile();
    assert_non_null(output);
    posix_spawn_file_actions_t actions;
    assert_false(posix_spawn_file_actions_init(&actions));
    assert_false(posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO));
    char *const arguments[] = {CONFORMANCE, "--isa", (char *)isa, (char *)folder, NULL};
    pid_t child;
    int status;
    assert_false(posix_spawn(&child, CONFORMANCE, &actions, NULL, arguments, NULL));
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(waitpid(child, &status, 0), child);

    char line[1024] = "", *rest;
    for (rewind(output); fgets(line, sizeof line, output);)
        if (echo)
            fputs(line, stdout);
    fclose(output);
    assert_true(WIFEXITED(status));
    report result = {.exit_status = WEXITSTATUS(status), .passed = strtoul(line, &rest, 10)};
    assert_false(strncmp(rest, " passed, ", 9));
    result.failed = strtoul(rest + 9, &rest, 10);
    assert_false(strncmp(rest, " failed, ", 9));
    result.skipped = strtoul(rest + 9, NULL, 10);
    return result;
}

static void every_instruction_set_conforms(void **state)
{
    (void)state;
    for (size_t i = 0; lk_isa_name(i); i++) {
        const report result = run(lk_isa_name(i), VECTORS, 1);
        assert_int_equal(result.exit_status, 0);
        assert_int_equal(result.failed, 0);
        assert_int_equal(result.skipped, 0);
        assert_true(result.passed > 150);
    }
}

/* Runs a folder that holds one family under that name. The first `from` in its cases
 * is replaced. */
static report run_damaged(const char *family, const char *name, const char *from, const char *to)
{
    static char text[1 << 20];
    char root[] = "conformance-XXXXXX", folder[64], cases[96], arrays[96], source[PATH_SIZE];
    assert_non_null(mkdtemp(root));
    snprintf(folder, sizeof folder, "%s/%s", root, name);
    snprintf(cases, sizeof cases, "%s/cases.json", folder);
    snprintf(arrays, sizeof arrays, "%s/arrays.safetensors", folder);
    assert_false(mkdir(folder, 0700));
    snprintf(source, sizeof source, VECTORS "/%s/arrays.safetensors", family);
    assert_false(symlink(source, arrays));

    snprintf(source, sizeof source, VECTORS "/%s/cases.json", family);
    FILE *in = fopen(source, "r"), *out = fopen(cases, "w");
    assert_true(in && out);
    text[fread(text, 1, sizeof text - 1, in)] = 0;
    const char *at = strstr(text, from);
    assert_non_null(at);
    fprintf(out, "%.*s%s%s", (int)(at - text), text, to, at + strlen(from));
    assert_false(fclose(in) | fclose(out));

    const report result = run("scalar", root, 0);
    assert_false(unlink(cases) | unlink(arrays) | rmdir(folder) | rmdir(root));
    return result;
}

static void a_wrong_value_or_a_missing_family_fails(void **state)
{
    (void)state;
    static const char *const damages[][3] = {
        {"sampling", "\"greedy_token\":", "\"greedy_token\":1e4,\"was\":"},
        {"sampling", "\"kept_count\":", "\"kept_count\":1"},
        {"sampling", "\"draws\":[", "\"draws\":[[9,9,9],"},
        {"sampling", "\"u\":", "\"u\":[],\"was\":"},
        {"sampling", "\"logits\":\"", "\"logits\":\"absent."},
        {"rng", "\"output\":\"philox_block.output", "\"output\":\"philox_block.counter"},
        {"topk", "\"raw_top\":", "\"raw_top\":1e4,\"was\":"},
        {"topk", "\"kind\":\"row", "\"kind\":\"unheard of"},
        {"q4k", "\"alpha\":1.0", "\"alpha\":1.001"},
        {"beam", "\"token_logprobs\":[-", "\"token_logprobs\":["},
    };
    for (size_t i = 0; i < sizeof damages / sizeof *damages; i++) {
        const report result =
            run_damaged(damages[i][0], damages[i][0], damages[i][1], damages[i][2]);
        assert_int_equal(result.exit_status, 1);
        assert_int_equal(result.failed, 1 + (FAMILIES - 1));
        assert_true(result.passed > 0);
    }
    const report unreadable = run_damaged("rng", "rng", "]}", "");
    assert_int_equal(unreadable.failed, FAMILIES);
    assert_int_equal(unreadable.passed, 0);
}

static void cases_that_do_not_run_are_counted_as_skipped(void **state)
{
    (void)state;
    const report whole = run_damaged("rng", "rng", "", "");
    assert_true(whole.passed > 0);
    assert_int_equal(whole.skipped, 0);
    assert_int_equal(run_damaged("rng", "unheard-of", "", "").skipped, whole.passed);
    assert_int_equal(run_damaged("rng", "rng", "\"format\":", "\"was\":").skipped, whole.passed);
}

int main(void)
{
    const struct CMUnitTest conformance[] = {
        cmocka_unit_test(every_instruction_set_conforms),
        cmocka_unit_test(a_wrong_value_or_a_missing_family_fails),
        cmocka_unit_test(cases_that_do_not_run_are_counted_as_skipped),
    };
    return cmocka_run_group_tests(conformance, NULL, NULL);
}

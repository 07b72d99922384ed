/* logitkit-random-model SHAPE: writes a Q4_K_M file with random weights and a tokenizer, for the
 * benchmarks that run other programs. It prints the path; the caller removes the file. */
#include "model_file.h"
#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    const model_shape *const shapes[] = {&model_135m, &model_600m, &model_1b, &model_8b};
    for (size_t i = 0; argc == 2 && i < COUNT(shapes); i++) {
        if (strcmp(argv[1], shapes[i]->name) == 0) {
            char *path = model_file_write_with_tokenizer(shapes[i], &format_q4_k_m);
            puts(path);
            free(path);
            return 0;
        }
    }
    die("usage: logitkit-random-model 135M|600M|1B|8B");
}

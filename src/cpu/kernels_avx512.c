#define DOT_IS_WIDE 0
#include "cpu/vec_avx512.h"

#define SCORES lk_scores_avx512
#define LAYERS lk_layers_avx512
#define PRODUCTS lk_products_avx512
#include "cpu/layer_tmpl.h"
#include "cpu/product_tmpl.h"
#include "cpu/scores_tmpl.h"

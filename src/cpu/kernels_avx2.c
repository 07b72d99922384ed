#define DOT_IS_WIDE 0
#include "cpu/vec_avx2.h"

#define SCORES lk_scores_avx2
#define LAYERS lk_layers_avx2
#define PRODUCTS lk_products_avx2
#include "cpu/layer_tmpl.h"
#include "cpu/product_tmpl.h"
#include "cpu/scores_tmpl.h"

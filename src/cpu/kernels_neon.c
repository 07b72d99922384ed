#include "cpu/vec_neon.h"

#define SCORES lk_scores_neon
#define LAYERS lk_layers_neon
#define PRODUCTS lk_products_neon
#include "cpu/layer_tmpl.h"
#include "cpu/product_tmpl.h"
#include "cpu/scores_tmpl.h"

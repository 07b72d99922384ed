#include "cpu/vec_neon.h"

#define PRODUCTS lk_products_neondot
#include "cpu/product_tmpl.h"

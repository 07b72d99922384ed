#define DOT_IS_WIDE 1
#include "cpu/vec_avx2.h"

#define PRODUCTS lk_products_avx2vnni
#include "cpu/product_tmpl.h"

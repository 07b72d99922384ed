#define DOT_IS_WIDE 1
#include "cpu/vec_avx512.h"

#define PRODUCTS lk_products_avx512vnni
#include "cpu/product_tmpl.h"

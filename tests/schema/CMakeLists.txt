lk_test_program(schema_driver logitkit-guard driver.c)

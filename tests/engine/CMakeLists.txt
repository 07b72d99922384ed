add_library(engine-subjects STATIC subject.c hash_model.c job.c ../model/toy.c)
target_include_directories(engine-subjects PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(engine-subjects PRIVATE TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
target_link_libraries(engine-subjects PUBLIC logitkit-model PkgConfig::CMOCKA m)

lk_test(mixes engine-subjects test_mixes.c traffic.c guessers.c)
lk_test(engine engine-subjects test_engine.c)

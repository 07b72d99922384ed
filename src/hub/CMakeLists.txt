target_sources(logitkit-model PRIVATE cache.c http.c hub.c settings.c)

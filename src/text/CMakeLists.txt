target_sources(logitkit-model PRIVATE
    bpe.c charsmap.c chat.c chat_template.c encode.c json_added.c json_folder.c json_pipeline.c
    map.c nfc.c split.c stops.c stream.c tokenizer.c unigram.c vocab.c)

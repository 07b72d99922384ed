/* The runtime. The GIL is released while it loads and generates. */
#include "rules.h"
#include "shared_engine.h"

#include <logitkit/hub.h>

#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>

namespace
{

/* The options of one call, which the library's table judges. */
struct Options {
    Handle<lk_options, lk_options_destroy> handle;

    Options()
    {
        make(handle, lk_options_create, LK_STYLE_SNAKE);
    }

    lk_option_type type_of(const std::string &name) const
    {
        const lk_option *row = lk_options_find(handle.get(), name.c_str());
        if (!row || name != row->name)
            refuse(PyExc_TypeError, "there is no option '%.100s'", name.c_str());
        return row->type;
    }

    void set(const char *name, nb::handle value) const
    {
        const lk_option_type type = type_of(name);
        const auto store = [&](const auto &list) {
            check(lk_options_set(handle.get(), name, type, list.data(), list.size()));
        };
        if (type == LK_OPTION_INTEGER)
            return store(std::vector{take<int64_t>(value, name, "an integer")});
        if (type == LK_OPTION_NUMBER)
            return store(std::vector{take<double>(value, name, "a number")});
        if (type == LK_OPTION_IDS)
            return store(take<Ids>(value, name, "a list of token ids"));
        if (type == LK_OPTION_SEEDS)
            return store(take<std::vector<uint64_t>>(value, name, "a list of seeds"));
        if (type == LK_OPTION_BIASES) {
            std::vector<lk_logit_bias> biases;
            for (const auto [id, bias] : take<nb::dict>(value, name, "a dict of ids and numbers"))
                biases.push_back({take<int32_t>(id, name, "token ids as its keys"),
                                  take<float>(bias, name, "numbers as its values")});
            return store(biases);
        }
        if (type == LK_OPTION_TEXTS)
            return store(texts_of(take<Strings>(value, name, "a list of strings")));
        if (type == LK_OPTION_TEXT)
            return store(texts_of({take<std::string>(value, name, "a string")}));
        const bool yes = value.ptr() == Py_True, no = value.ptr() == Py_False;
        store(texts_of({yes ? "true" : no ? "false" : nb::str(value).c_str()}));
    }
};

/* A model's weights, and its tokenizer if it has one. */
struct Loaded {
    Handle<lk_tokenizer, lk_tokenizer_destroy> tokenizer;
    std::string why_no_tokenizer;
    Handle<lk_model, lk_model_destroy> model;

    /* Resolves `parts` of a model, and gives the device and their path to `load`. The weights
     * follow the tokenizer, and `loaded` keeps them to its commit. */
    template <class F>
    static lk_status fetch(Watch &watch, const char *name, uint64_t parts, std::string &loaded,
                           F load)
    {
        return watch.run([&](lk_device *own) {
            lk_hub_params params = LK_HUB_PARAMS_INIT;
            params.parts = parts;
            params.flags = parts & LK_HUB_WEIGHTS ? 0 : LK_HUB_WEIGHTS_FOLLOW;
            params.earlier_path = loaded.empty() ? nullptr : loaded.c_str();
            params.on_progress = Watch::on_progress;
            params.user = &watch;
            char *path;
            lk_status status = lk_hub_resolve(name, &params, &path);
            const Handle<char, free> owned(path);
            if (status == LK_OK)
                status = load(own, path);
            if (status == LK_OK)
                loaded = path;
            return status;
        });
    }

    void load(const Device &device, const nb::bytes &name, lk_model_params params)
    {
        Watch watch(device);
        params.on_progress = Watch::on_progress;
        params.user = &watch;
        const auto load_tokenizer = [&](lk_device *, const char *path) {
            return try_make(tokenizer, lk_tokenizer_load, path);
        };
        const auto load_model = [&](lk_device *own, const char *path) {
            return try_make(model, lk_model_load, own, path, &params);
        };
        std::string loaded;
        const lk_status text = fetch(watch, name.c_str(), LK_HUB_TOKENIZER, loaded, load_tokenizer);
        if (text == LK_ERR_NOT_FOUND || text == LK_ERR_UNSUPPORTED || text == LK_ERR_FORMAT)
            why_no_tokenizer = lk_last_error(); /* the model can still run on ids */
        else
            check(text);
        check(fetch(watch, name.c_str(), LK_HUB_WEIGHTS, loaded, load_model));
    }
};

class Model : Loaded
{
    const Device &device;
    Loaded draft;
    std::unique_ptr<SharedEngine> engine;

    void end()
    {
        device.end(engine);
        device.end(model);
        device.end(draft.model);
    }

  public:
    Model(const Device &device, const nb::bytes &name, const nb::dict &options) : device(device)
    {
        lk_model_params params = LK_MODEL_PARAMS_INIT;
        params.quantize = lk_quantize(nb::cast<int>(options["quantize"]));
        params.precision = lk_precision(nb::cast<int>(options["precision"]));
        option(options, "context", params.context);
        lk_engine_params budget = LK_ENGINE_PARAMS_INIT;
        if (std::string size; option(options, "cache_size", size))
            check(lk_size_parse("cache_size", size.c_str(), &budget.cache_bytes));
        try {
            if (!options["draft"].is_none())
                draft.load(device, nb::cast<nb::bytes>(options["draft"]), params);
            load(device, name, params);
            lk_text_engine_params shared = LK_TEXT_ENGINE_PARAMS_INIT;
            shared.engine = &budget;
            shared.draft_model = draft.model.get();
            shared.draft_tokenizer = draft.tokenizer.get();
            engine = std::make_unique<SharedEngine>(device, model.get(), tokenizer.get(), shared);
        } catch (...) {
            end();
            throw;
        }
        draft.tokenizer.reset();
    }

    ~Model()
    {
        end();
    }

    /* Today's date, if a chat that is given none would hold it. */
    std::optional<std::string> today() const
    {
        if (!tokenizer || !lk_tokenizer_chat_uses_today(tokenizer.get()))
            return {};
        char date[LK_DATE_SIZE];
        check(lk_date_today(date));
        return date;
    }

    /* Raises if there is none. */
    const lk_tokenizer *need_tokenizer() const
    {
        if (!tokenizer)
            refuse(PyExc_ValueError, "this model takes only ids: %s", why_no_tokenizer.c_str());
        return tokenizer.get();
    }

    template <class F> Ids encode_by(F call) const
    {
        const lk_tokenizer *own = need_tokenizer();
        int32_t *ids;
        size_t count;
        check(unlocked([&] { return call(own, &ids, &count); }));
        const Handle<int32_t, free> owned(ids);
        return {ids, ids + count};
    }

    Ids encode(const nb::bytes &text, uint32_t flags) const
    {
        const lk_text t = {text.c_str(), text.size()};
        return encode_by([&](const lk_tokenizer *own, int32_t **ids, size_t *count) {
            return lk_tokenizer_encode(own, t.data, t.size, flags, ids, count);
        });
    }

    Ids encode_after(const std::string &before, const std::string &text) const
    {
        return encode_by([&](const lk_tokenizer *own, int32_t **ids, size_t *count) {
            return lk_tokenizer_encode_after(own, before.data(), before.size(), text.data(),
                                             text.size(), ids, count);
        });
    }

    Ids encode_request(const nb::bytes &json, const Options &options) const
    {
        const lk_text text = {json.c_str(), json.size()};
        const lk_tokenizer *own = need_tokenizer();
        lk_json_request_params defaults = LK_JSON_REQUEST_PARAMS_INIT;
        defaults.options = options.handle.get();
        Handle<lk_json_request, lk_json_request_destroy> request;
        check(unlocked(
            [&] { return try_make(request, lk_json_request_parse, text, own, &defaults); }));
        return {request->prompt->ids, request->prompt->ids + request->prompt->count};
    }

    std::string decode(const Ids &ids) const
    {
        char *text;
        size_t size;
        check(lk_tokenizer_decode(need_tokenizer(), ids.data(), ids.size(), &text, &size));
        const Handle<char, free> owned(text);
        return {text, size};
    }

    bool has_encoder() const
    {
        return lk_model_get_info(model.get())->start_token >= 0;
    }

    /* `fields` has the JSON of what all chats share, and `date` is for those that are given none.
     */
    void generate(const std::vector<std::tuple<size_t, nb::bytes, bool, Ids>> &requests,
                  const Options &options, const std::map<std::string, std::string> &fields,
                  const std::optional<std::string> &date, nb::handle on_piece, nb::handle cancelled,
                  const nb::list &results) const
    {
        std::vector<Item> items;
        items.reserve(requests.size());
        for (const auto &[prompt, json, has_options, scored] : requests)
            items.push_back({prompt, {json.c_str(), json.size()}, has_options, scored});
        std::vector<lk_json_member> members;
        members.reserve(fields.size());
        for (const auto &[name, json] : fields)
            members.push_back({name.c_str(), {json.data(), json.size()}, {}});
        lk_json_request_params defaults = LK_JSON_REQUEST_PARAMS_INIT;
        defaults.options = options.handle.get();
        defaults.date = date ? date->c_str() : nullptr;
        defaults.fields = members.data();
        defaults.field_count = members.size();
        engine->generate(items, defaults, on_piece, cancelled, results);
    }
};

} // namespace

void bind_model(nb::module_ &m)
{
    const auto any = nb::arg().none();
    nb::class_<Options>(m, "Options")
        .def(nb::init<>())
        .def("takes_list",
             [](const Options &o, const std::string &name) {
                 return o.type_of(name) >= LK_OPTION_TEXTS;
             })
        .def("set", &Options::set)
        .def("check", [](const Options &o) { check(lk_options_check(o.handle.get(), 0)); });
    nb::class_<Model>(m, "Model")
        .def(nb::init<const Device &, const nb::bytes &, const nb::dict &>(),
             nb::keep_alive<1, 2>())
        .def("today", &Model::today)
        .def("check_tokenizer", [](const Model &model) { (void)model.need_tokenizer(); })
        .def("has_encoder", &Model::has_encoder)
        .def("encode", &Model::encode)
        .def("encode_after", &Model::encode_after)
        .def("encode_request", &Model::encode_request)
        .def("decode", &Model::decode)
        .def("generate", &Model::generate, any, any, any, any, any, any, any);
}

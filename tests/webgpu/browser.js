// Compiles every shader in a browser, runs the cases of browser_cases.c, and posts a report.
// Of the shaders' files, survey has the row statistics and edit the penalties. The binding `pool`
// is the token buffer.

async function load(path)
{
    return (await fetch(path)).text();
}

// The values of each shader's constants, by their ids, which it is compiled with.
const CONSTANTS = {
    attend : [ 1, 64, 4 ],
    embed : [ 14 ],
    gemm_int8 : [ 12, 12, 255, 1 ],
    gemv_int8 : [ 12, 14, 255, 0 ],
    merge : [ 64 ],
    product : [ 12, 12, 255, 1, 1 ],
    rank : [ 1 ],
    reorder : [ 1 ],
    survey : [ 0, 1 ],
};

class Shaders
{
    constructor(device, sources)
    {
        Object.assign(this, {device, sources, compiled : new Map()});
    }

    async parse(file)
    {
        const module = this.device.createShaderModule({code : this.sources[file]});
        const {messages} = await module.getCompilationInfo();
        if (messages.length)
            throw new Error(messages.map(m => `${file}:${m.lineNum}: ${m.message}`).join('\n'));
        return module;
    }

    async compile(file, values)
    {
        const code = this.sources[file], module = await this.parse(file);
        const types = {uniform : 'uniform', storage : 'read-only-storage'};
        const bindings = [...code.matchAll(/@binding\((\d+)\) var<(.+?)> (\w+)/g) ].map(
            ([, binding, space, name ]) => ({
                binding : Number(binding),
                name,
                visibility : GPUShaderStage.COMPUTE,
                buffer : {type : types[space] ?? 'storage'}
            }));
        const layout = this.device.createBindGroupLayout({entries : bindings});
        const pipeline = await this.device.createComputePipelineAsync({
            layout : this.device.createPipelineLayout({bindGroupLayouts : [ layout ]}),
            compute : {module, constants : {...values}},
        });
        return {pipeline, layout, bindings};
    }

    async get(file, values)
    {
        const key = `${file} ${values}`;
        if (!this.compiled.has(key))
            this.compiled.set(key, await this.compile(file, values));
        return this.compiled.get(key);
    }
}

// Runs those dispatches on a row, and returns the words of its result.
async function run(shaders, suffix, row, dispatches)
{
    const {device} = shaders;
    const words = row.result_words, chunks = Math.ceil(row.vocab / 4096);
    const {STORAGE, UNIFORM, COPY_SRC, COPY_DST, MAP_READ} = GPUBufferUsage;
    const zeros = count => device.createBuffer(
        {size : 4 * (count + 64), usage : STORAGE | UNIFORM | COPY_SRC | COPY_DST});
    const buffers = {
        results : zeros(words),
        scores : zeros(row.vocab),
        tallies : zeros(6656 * chunks), // without buckets, row.vocab is enough
        maxima : zeros(512 * chunks),
        summaries : zeros(8 * chunks),
    };
    for (const name of ['job', 'tasks', 'pool', 'logits', 'bias', 'masks']) {
        buffers[name] = zeros(row[name].length);
        device.queue.writeBuffer(buffers[name], 0, new Uint32Array(row[name]));
    }

    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    for (const [name, ...values] of dispatches) {
        const {pipeline, layout, bindings} =
            await shaders.get(name + (name + suffix in shaders.sources ? suffix : '.wgsl'), values);
        const entries = bindings.map(b => ({binding : b.binding, resource : buffers[b.name]}));
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, device.createBindGroup({layout, entries}));
        pass.dispatchWorkgroups(1, [ 'survey', 'edit', 'weigh' ].includes(name) ? chunks : 1);
    }
    pass.end();
    const host = device.createBuffer({size : 4 * words, usage : MAP_READ | COPY_DST});
    encoder.copyBufferToBuffer(buffers.results, 0, host, 0, 4 * words);
    device.queue.submit([ encoder.finish() ]);
    await host.mapAsync(GPUMapMode.READ);
    return [...new Uint32Array(host.getMappedRange()) ];
}

async function check(report)
{
    const adapter = await navigator.gpu.requestAdapter();
    const device = await adapter.requestDevice({requiredFeatures : [ 'subgroups' ]});
    device.onuncapturederror = event => report.errors.push(event.error.message);
    report.adapter = `${adapter.info.architecture}, subgroups of ${adapter.info.subgroupMinSize}`;
    const shaders = new Shaders(device, JSON.parse(await load('shaders')));
    for (const file of Object.keys(shaders.sources)) {
        await shaders.get(file, CONSTANTS[file.split('.')[0]] ?? [])
            .then(() => report.compiled++, error => report.errors.push(error.message));
    }

    for (const [number, row] of JSON.parse(await load('cases')).entries()) {
        const stats = [ 'survey', row.type, Number(row.bias.length > 0) ];
        for (const suffix of ['.wgsl', '.subgroups.wgsl']) {
            const ranked = await run(shaders, suffix, row, [ stats, [ 'rank', 1 ] ]);
            // The constant of weigh and draw turns on the buckets, which make wide filters fast.
            const buckets = suffix === '.wgsl' || row.vocab <= 4096 ? [] : [ 1 ];
            const drawn = await run(shaders, suffix, row, [
                stats, [ 'edit' ], [ 'survey', 255, 0 ], [ 'weigh', ...buckets ],
                [ 'draw', ...buckets ]
            ]);
            const got = String([ drawn[0], ranked[5], ranked.slice(8) ]);
            const want = String([ row.token, row.raw, row.ids, row.values ]);
            if (got !== want)
                report.errors.push(`case ${number}${suffix}: got ${got}, want ${want}`);
            report.runs++;
        }
    }
}

const report = {
    compiled : 0,
    runs : 0,
    errors : []
};
await check(report).catch(error => report.errors.push(String(error)));
await fetch('report', {method : 'POST', body : JSON.stringify(report)});

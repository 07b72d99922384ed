/* Wrappers of PTX instructions, mostly under PTX's names. All inline assembly is here, and all that
 * depends on the architecture. What only Hopper has does nothing on earlier GPUs. */
#ifndef LK_CUDA_RUNTIME_PTX_CUH
#define LK_CUDA_RUNTIME_PTX_CUH

#include <cuda_runtime.h>

#include <stdint.h>

#if __CUDA_ARCH__ >= 900
#define ON_HOPPER(...) __VA_ARGS__
#define BARRIER_WAIT "mbarrier.try_wait"
#else
#define ON_HOPPER(...)
#define BARRIER_WAIT "mbarrier.test_wait"
#endif

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define ON_SM_90A(...) __VA_ARGS__
#else
#define ON_SM_90A(...)
#endif

/* For a bulk copy into "shared::cluster", sm_120 calls a routine of the driver, which is reported
 * to reserve gigabytes. "shared::cta" avoids that, and needs PTX 8.6, which CUDA 12.8 has. */
#if CUDART_VERSION >= 12080
#define BULK_COPY "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes"
#else
#define BULK_COPY "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
#endif

namespace lk
{

/* Programmatic dependent launch: a kernel starts while the one before it still runs. Every thread
 * calls this before it touches memory that another kernel writes, or writes what another reads. */
__device__ inline void wait_for_dependencies()
{
    ON_HOPPER(asm volatile("griddepcontrol.wait;" ::: "memory");)
}

/* The next kernel may start once every block has called this, or has ended. */
__device__ inline void launch_dependents()
{
    ON_HOPPER(asm volatile("griddepcontrol.launch_dependents;");)
}

/* The thread's index in its warp. The read is volatile so that it is repeated, not spilled. */
__device__ inline unsigned lane()
{
    unsigned number;
    asm volatile("mov.u32 %0, %%laneid;" : "=r"(number));
    __builtin_assume(number < 32);
    return number;
}

__device__ inline char *dynamic_shared()
{
    extern __shared__ __align__(128) char memory[];
    return memory;
}

/* The same memory, for a kernel that needs the alignment of SharedMatrix::swizzled(). */
__device__ inline char *swizzled_shared()
{
    extern __shared__ __align__(1024) char swizzled_memory[];
    return swizzled_memory;
}

/* One load of 16 aligned bytes. The compiler would split it if its words are used far apart. */
__device__ inline uint4 load_128(const void *from)
{
    uint4 words = *(const uint4 *)from;
    asm("" : "+r"(words.x), "+r"(words.y), "+r"(words.z), "+r"(words.w));
    return words;
}

__device__ inline unsigned cluster_size()
{
    unsigned size = 1;
    ON_HOPPER(size = __clusterSizeInBlocks();)
    return size;
}

/* Distributed shared memory: the copy of a variable in the cluster's block of that rank, which must
 * be running. It is volatile so that addresses are not computed early, and spilled. */
template <class T> __device__ T *map_shared_rank(T *own, [[maybe_unused]] unsigned block)
{
    ON_HOPPER(asm volatile("mapa.u64 %0, %0, %1;" : "+l"(own) : "r"(block));)
    return own;
}

__device__ inline void cluster_sync()
{
    ON_HOPPER(__cluster_barrier_arrive(); __cluster_barrier_wait();)
}

/* A cluster barrier that orders only writes to the block's own shared memory: no trip to L2. */
__device__ inline void cluster_sync_shared()
{
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12080
    asm volatile("fence.release.sync_restrict::shared::cta.cluster;"
                 "barrier.cluster.arrive.relaxed;"
                 "barrier.cluster.wait;" ::
                     : "memory");
#else
    cluster_sync();
#endif
}

/* A cluster barrier in two halves, which order no memory. Exited threads count as arrived. */
__device__ inline void cluster_arrive()
{
    ON_HOPPER(__cluster_barrier_arrive_relaxed();)
}

__device__ inline void cluster_wait()
{
    ON_HOPPER(__cluster_barrier_wait();)
}

__device__ inline unsigned shared_address(const void *pointer)
{
    return (unsigned)__cvta_generic_to_shared(pointer);
}

/* L2 evicts first what is read ONCE, such as a step's weights. That keeps code and activations
 * there. */
enum class Reads : uint8_t { AGAIN, ONCE };

__device__ inline uint64_t evict_first()
{
    uint64_t policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    return policy;
}

/* Starts to copy 16 bytes from global to shared memory, or zeros if `exists` is false. */
__device__ inline void cp_async(void *to, const void *from, bool exists = true,
                                Reads reads = Reads::AGAIN)
{
    if (reads == Reads::ONCE)
        asm volatile(
            "cp.async.cg.shared.global.L2::cache_hint.L2::256B [%0], [%1], 16, %2, %3;" ::"r"(
                shared_address(to)),
            "l"(from), "r"(exists ? 16 : 0), "l"(evict_first())
            : "memory");
    else
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                     "l"(from), "r"(exists ? 16 : 0)
                     : "memory");
}

__device__ inline void cp_async_commit()
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int PENDING> __device__ void cp_async_wait() /* for all but that many latest groups */
{
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

/* Hopper only. Whole warps call this, and it is true in one lane, always the same. */
__device__ inline bool elect_one()
{
    unsigned elected = 0;
    ON_HOPPER(asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                           : "=r"(elected));)
    return elected;
}

/* A barrier in shared memory. A phase ends when all arrivals and all expected bytes have come. */
struct Mbarrier {
    uint64_t state;

    __device__ void init(unsigned arrivals)
    {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals)
                     : "memory");
        ON_HOPPER(asm volatile("fence.proxy.async.shared::cta;"
                               "fence.mbarrier_init.release.cluster;" ::
                                   : "memory");)
    }

    __device__ void arrive()
    {
        asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
    }

    /* Arrives once the thread's calls of cp_async() are done. */
    __device__ void arrive_after_copies()
    {
        asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(this))
                     : "memory");
    }

    /* Waits for the end of a phase. Parities alternate, starting at 0. */
    __device__ void wait(unsigned parity)
    {
        for (unsigned done = 0; !done;)
            asm volatile("{ .reg .pred p;" BARRIER_WAIT ".parity.shared.b64 p, [%1], %2;"
                         "selp.u32 %0, 1, 0, p; }"
                         : "=r"(done)
                         : "r"(shared_address(this)), "r"(parity)
                         : "memory");
    }

    /* The rest is for Hopper only. This adds to the bytes that the phase waits for. */
    __device__ void expect_tx([[maybe_unused]] unsigned size)
    {
        ON_HOPPER(
            asm volatile("mbarrier.expect_tx.shared.b64 [%0], %1;" ::"r"(shared_address(this)),
                         "r"(size)
                         : "memory");)
    }

    /* Starts a TMA copy, counted as expected bytes. Addresses and size are multiples of 16. */
    __device__ void cp_async_bulk([[maybe_unused]] void *to, [[maybe_unused]] const void *from,
                                  [[maybe_unused]] unsigned size,
                                  [[maybe_unused]] Reads reads = Reads::AGAIN)
    {
        ON_HOPPER(if (reads == Reads::ONCE) asm volatile(
                      BULK_COPY
                      ".L2::cache_hint [%0], [%1], %2, [%3], %4;" ::"r"(shared_address(to)),
                      "l"(from), "r"(size), "r"(shared_address(this)), "l"(evict_first())
                      : "memory");)
        ON_HOPPER(if (reads == Reads::AGAIN) asm volatile(
                      BULK_COPY " [%0], [%1], %2, [%3];" ::"r"(shared_address(to)), "l"(from),
                      "r"(size), "r"(shared_address(this))
                      : "memory");)
    }
};

/* Tensor cores. Whole warps call these. Lane 4g + t holds the columns 2t and 2t + 1 of row g of
 * each 8 x 8 matrix. For ldmatrix, lane 8m + r points to row r of matrix m, in shared memory. */
template <bool TRANSPOSED = false> __device__ uint4 ldmatrix_x4(const uint16_t *row)
{
    uint4 m;
    if (TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                     : "r"(shared_address(row))
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                     : "r"(shared_address(row))
                     : "memory");
    return m;
}

template <bool TRANSPOSED> __device__ uint2 ldmatrix_x2(const uint16_t *row)
{
    uint2 m;
    if (TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                     : "=r"(m.x), "=r"(m.y)
                     : "r"(shared_address(row))
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                     : "=r"(m.x), "=r"(m.y)
                     : "r"(shared_address(row))
                     : "memory");
    return m;
}

#define MMA(KIND)                                                                 \
    asm("mma.sync.aligned." KIND " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}," \
        " {%0, %1, %2, %3};"                                                      \
        : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)                  \
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))

/* sums + a b. `a` is 16 x 16: its 8 x 8 parts go down first. `b` is 16 x 8, transposed. */
__device__ inline float4 mma_f16(uint4 a, uint2 b, float4 sums)
{
    MMA("m16n8k16.row.col.f32.f16.f16.f32");
    return sums;
}

/* The same with one TF32 in place of each two f16. */
__device__ inline float4 mma_tf32(uint4 a, uint2 b, float4 sums)
{
    MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
    return sums;
}

/* Warpgroup MMA, which only code for sm_90a has. Four consecutive warps, from a multiple of four,
 * make each call together. */
constexpr bool HAS_WGMMA = ON_SM_90A(true ||) false;

/* The descriptor of a B operand in shared memory, which has 16 f16 in each of its rows. Groups of
 * 8 rows are `stride` bytes apart. */
struct SharedMatrix {
    uint32_t low, high;

    /* A group is two 8 x 8 matrices of 128 bytes each. */
    __device__ static SharedMatrix plain(const void *start, unsigned stride)
    {
        return {shared_address(start) % (1 << 18) / 16 | 128 / 16 << 16, stride / 16};
    }

    /* A group is 8 rows of 128 bytes, at a multiple of 1024. Row r has its 16-byte chunk c at c ^
     * r. */
    __device__ static SharedMatrix swizzled(const void *start, unsigned stride)
    {
        return {plain(start, stride).low, stride / 16 | 1 << 30};
    }

    __device__ SharedMatrix operator+(unsigned bytes) const
    {
        return {low + bytes / 16, high};
    }
};

#define SUMS_4(i) "+f"(sums[i].x), "+f"(sums[i].y), "+f"(sums[i].z), "+f"(sums[i].w)
#define SUMS_8(i) SUMS_4(i), SUMS_4((i) + 1)
#define SUMS_16(i) SUMS_8(i), SUMS_8((i) + 2)
#define SUMS_32(i) SUMS_16(i), SUMS_16((i) + 4)
#define FIRST_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define FIRST_16 FIRST_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define FIRST_32 \
    FIRST_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define FIRST_64                                                                                \
    FIRST_32 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
             ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define WGMMA(N, OUTPUTS, INPUTS, ...)                                                            \
    ON_SM_90A(if constexpr (ROWS == (N)) asm volatile(                                            \
                  "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16 {" OUTPUTS "}, " INPUTS \
                  ", 1, 1, 1, 0;"                                                                 \
                  : __VA_ARGS__                                                                   \
                  : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"((uint64_t)b.high << 32 | b.low)   \
                  : "memory");)

/* Starts sums[n] = mma_f16(a, group n of b, sums[n]) for a `b` of ROWS rows, with the same bits. */
template <unsigned ROWS>
__device__ void wgmma_f16([[maybe_unused]] float4 (&sums)[ROWS / 8], [[maybe_unused]] uint4 a,
                          [[maybe_unused]] SharedMatrix b)
{
    static_assert(ROWS == 16 || ROWS == 32 || ROWS == 64 || ROWS == 128);
    WGMMA(16, FIRST_8, "{%8, %9, %10, %11}, %12", SUMS_8(0))
    WGMMA(32, FIRST_16, "{%16, %17, %18, %19}, %20", SUMS_16(0))
    WGMMA(64, FIRST_32, "{%32, %33, %34, %35}, %36", SUMS_32(0))
    WGMMA(128, FIRST_64, "{%64, %65, %66, %67}, %68", SUMS_32(0), SUMS_32(8))
}

/* The same for a swizzled `b` that is stored transposed: as 16 rows of 64 columns. */
__device__ inline void wgmma_f16_transposed([[maybe_unused]] float4 (&sums)[8],
                                            [[maybe_unused]] uint4 a,
                                            [[maybe_unused]] SharedMatrix b)
{
    ON_SM_90A(
        asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {" FIRST_32
                     "}, {%32, %33, %34, %35}, %36, 1, 1, 1, 1;"
                     : SUMS_32(0)
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"((uint64_t)b.high << 32 | b.low)
                     : "memory");)
}

/* Comes between a thread's writes to shared memory, by cp_async() too, and the barrier after which
 * wgmma reads them. */
__device__ inline void fence_proxy_async()
{
    ON_HOPPER(asm volatile("fence.proxy.async.shared::cta;" ::: "memory");)
}

/* Keeps the compiler from moving work on these registers past a wgmma_fence(), a wgmma_wait() or
 * wait_for_dependencies(). */
template <unsigned N> __device__ void pin_registers(float4 (&sums)[N])
{
#pragma unroll
    for (unsigned i = 0; i < N; i++)
        asm volatile("" : SUMS_4(i)::"memory");
}

__device__ inline void pin_registers(unsigned &word)
{
    asm volatile("" : "+r"(word));
}

__device__ inline void pin_registers(uint4 &a)
{
    asm volatile("" : "+r"(a.x), "+r"(a.y), "+r"(a.z), "+r"(a.w)::"memory");
}

/* Comes between writes to registers and the calls of wgmma_f16() that read them. */
__device__ inline void wgmma_fence()
{
    ON_SM_90A(asm volatile("wgmma.fence.sync.aligned;" ::: "memory");)
}

__device__ inline void wgmma_commit()
{
    ON_SM_90A(asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");)
}

template <int PENDING> __device__ void wgmma_wait() /* for all but that many latest groups */
{
    ON_SM_90A(asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");)
}

/* A warpgroup lowers or raises its threads' registers to COUNT, within those of its block. */
template <unsigned COUNT> __device__ void release_registers()
{
    ON_SM_90A(asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));)
}

template <unsigned COUNT> __device__ void claim_registers()
{
    ON_SM_90A(asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));)
}

/* 1 / x with an error of at most 1 ulp, for a normal x and result. */
__device__ inline float fast_reciprocal(float x)
{
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/* Unlike fmaxf(), keeps a NaN. */
__device__ inline float max_or_nan(float a, float b)
{
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

/* PTX promises an error of at most 2 ulp. A subnormal result becomes 0. */
__device__ inline float fast_exp2(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/* Rounds to f16 as lk_float_half() does: what is too large becomes 65504, not infinity. */
__device__ inline uint16_t saturate_half(float x)
{
    uint16_t half;
    asm("cvt.rn.satfinite.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
    return half;
}

__device__ inline uint32_t saturate_halves(float low, float high)
{
    uint32_t halves;
    asm("cvt.rn.satfinite.f16x2.f32 %0, %2, %1;" : "=r"(halves) : "f"(low), "f"(high));
    return halves;
}

} // namespace lk

#undef BARRIER_WAIT
#undef BULK_COPY
#undef FIRST_8
#undef FIRST_16
#undef FIRST_32
#undef FIRST_64
#undef MMA
#undef ON_HOPPER
#undef ON_SM_90A
#undef SUMS_4
#undef SUMS_8
#undef SUMS_16
#undef SUMS_32
#undef WGMMA

#endif

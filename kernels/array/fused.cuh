/*
 * The bodies of fused kernels, which NVRTC compiles. gpu/fusion/compiler.c writes the rest: a class
 * `Code` that loads the operands for an index, and computes an element from them.
 */
#pragma once

#include "core/expression/complex.h"
#include "core/expression/integer.h"
#include "core/expression/narrow.h"
#include "kernels/array/reduction.cuh"

template <int DTYPE>
struct type;

#define TYPE(name, stored_type, computed_type, decoding, encoding)                                 \
    template <>                                                                                    \
    struct type<DTYPE_##name> {                                                                    \
        using stored = stored_type;                                                                \
        using computed = computed_type;                                                            \
        static __device__ computed decode(stored a)                                                \
        {                                                                                          \
            return decoding;                                                                       \
        }                                                                                          \
        static __device__ stored encode(computed a)                                                \
        {                                                                                          \
            return encoding;                                                                       \
        }                                                                                          \
    };
#include "core/elements/types.h"

/* Adjacent elements, which one instruction moves. */
template <int DTYPE, int COUNT>
struct alignas(COUNT * sizeof(typename type<DTYPE>::stored)) pack {
    typename type<DTYPE>::stored elements[COUNT];

    template <typename Index>
    static __device__ pack &at(void *data, Index offset)
    {
        return *reinterpret_cast<pack *>(static_cast<typename type<DTYPE>::stored *>(data) +
                                         offset);
    }

    /* A pack of one element stands for it in every place. */
    __device__ auto operator[](int j) const
    {
        return type<DTYPE>::decode(elements[COUNT > 1 ? j : 0]);
    }
};

template <int RANK, int ACCESS, typename Index>
__device__ __forceinline__ Index offset_in(const walk &path, int operand, Index index)
{
    if constexpr (ACCESS == ACCESS_STRIDED)
        return strided_offset<MAX_RANK>(path, RANK, operand, index);
    else
        return ACCESS == ACCESS_CONTIGUOUS ? index : 0;
}

/* Each thread takes DEPTH packs, and starts all its loads before it uses any. */
template <typename Code>
__device__ __forceinline__ void fused_map(const map &m)
{
    using Index = typename Code::Index;
    using result = pack<Code::OUT, Code::PACK>;
    constexpr int STEP = EVALUATING_THREADS * Code::PACK;
    Index first = Index(blockIdx.x) * (STEP * Code::DEPTH) + Index(threadIdx.x) * Code::PACK;
    Index count = Index(m.walk.count);
    typename Code::loaded in[Code::DEPTH];

#pragma unroll
    for (int i = 0; i < Code::DEPTH; i++)
        if (first + i * STEP < count)
            in[i] = Code::load(m.code, m.walk, 0, m.walk, first + i * STEP);
#pragma unroll
    for (int i = 0; i < Code::DEPTH; i++) {
        result out;

        if (first + i * STEP >= count)
            return;
#pragma unroll
        for (int j = 0; j < Code::PACK; j++)
            out.elements[j] = type<Code::OUT>::encode(Code::value(m.code, in[i], j));
        result::at(m.code.data[0], Code::target(m.walk, 0, m.walk, first + i * STEP)) = out;
    }
}

template <typename Code, accumulator KIND>
struct fused_source {
    using Index = typename Code::Index;
    static constexpr int depth = Code::DEPTH;
    const reduce &r;

    /* Places past the end repeat the first element, so that no load needs a branch. */
    __device__ __forceinline__ void absorb(partial &run, int64_t output, int64_t first,
                                           int64_t step, int count) const
    {
        typename Code::loaded in[depth];
        decltype(Code::value(r.code, in[0], 0)) values[depth];

#pragma unroll
        for (int j = 0; j < depth; j++)
            in[j] = Code::load(r.code, r.kept, Index(output), r.reduced,
                               Index(first) + (j < count ? j : 0) * Index(step));
#pragma unroll
        for (int j = 0; j < depth; j++)
            values[j] = Code::value(r.code, in[j], 0);
        accumulate<depth>(KIND, r.how, run, first, step, count, [&](int j) { return values[j]; });
    }

    __device__ __forceinline__ void finish(int64_t output, partial all) const
    {
        reduce_finish(KIND, &r.how, all, r.reduced.count, dtype(Code::OUT), r.code.data[0],
                      Code::target(r.kept, Index(output), r.reduced, 0));
    }
};

template <typename Code, int KIND>
__device__ __forceinline__ void fused_reduce(const reduce &r, const split &how)
{
    constexpr auto kind = accumulator(KIND);
    fused_source<Code, kind> source{r};
    int64_t output = int64_t{blockIdx.x} * EVALUATING_THREADS + threadIdx.x;
    partial run = reduce_nothing(kind);

    /* If a thread has a whole output in one load, counting its share would be most of its work. */
    if (Code::DEPTH > 8 || how.lanes * how.parts > 1 || r.reduced.count > Code::DEPTH ||
        r.kept.count > int64_t{gridDim.x} * EVALUATING_THREADS) {
        reduce_parts(r, how, kind, source);
    } else if (output < r.kept.count) {
        source.absorb(run, output, 0, 1, static_cast<int>(r.reduced.count));
        source.finish(output, reduce_merge(kind, reduce_nothing(kind), run));
    }
}

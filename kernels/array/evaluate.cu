/*
 * The general kernels, which interpret any bytecode, so that no request waits for a compiler. Each
 * thread has some lanes of every register to itself, in shared memory.
 */
#include "kernels/common.cuh"

#include "kernels/array/reduction.cuh"

extern __shared__ uint4 register_file[];

/* The byte offset of a thread's first lane in the register file, and that from lane to lane. */
struct lanes {
    int first, pitch;
};

template <typename T>
__device__ T &lane_of(lanes where, int i)
{
    return *reinterpret_cast<T *>(reinterpret_cast<char *>(register_file) + where.first +
                                  i * where.pitch);
}

#define INTERPRETER static __device__ __noinline__
#define LANE(type, lanes, i) lane_of<type>(lanes, i)
#define EACH_LANE(i, count) _Pragma("unroll 1") for (int i = 0; (i) < (count); (i)++)

#include "core/expression/interpret.h"

namespace
{

/* A thread keeps IN_FLIGHT loads going at once, in order to come near the memory's bandwidth. */
constexpr int MOST_LANES = 16, IN_FLIGHT = 8, RESIDENT_BLOCKS = 8, BYTES_FOR_LANES = 24 << 10;

struct register_layout {
    int lane_bytes, depth; /* `depth` is a thread's number of lanes */

    __device__ lanes at(int target) const
    {
        int pitch = EVALUATING_THREADS * lane_bytes;

        return {target * depth * pitch + static_cast<int>(threadIdx.x) * lane_bytes, pitch};
    }
};

/* A thread's elements are the steps first + i·step of a walk. */
struct share {
    int64_t first, step;
    int count;
};

__device__ int64_t offset_of(const walk &path, int operand, int64_t index)
{
    return path.contiguous >> operand & 1 ? index
                                          : strided_offset<1>(path, path.rank, operand, index);
}

/* Calls `body` with an unsigned type of the dtype's size. */
template <typename Body>
__device__ __forceinline__ void by_size(int type, Body body)
{
    if (type == DTYPE_FLOAT32 || type == DTYPE_INT32 || type == DTYPE_UINT32)
        body(uint32_t{});
    else if (type == DTYPE_BOOL || type == DTYPE_INT8 || type == DTYPE_UINT8)
        body(uint8_t{});
    else if (type == DTYPE_INT16 || type == DTYPE_UINT16 || type == DTYPE_FLOAT16 ||
             type == DTYPE_BFLOAT16)
        body(uint16_t{});
    else if (type == DTYPE_COMPLEX128)
        body(uint4{});
    else
        body(uint64_t{});
}

/* These are not inlined, so that they have the registers to themselves. */
template <typename Bits>
__device__ __noinline__ void load_evenly(lanes out, const Bits *next, int64_t jump, int count)
{
    int i = 0;

    for (; i + IN_FLIGHT <= count; i += IN_FLIGHT) {
        Bits bits[IN_FLIGHT];

#pragma unroll
        for (int j = 0; j < IN_FLIGHT; j++, next += jump)
            bits[j] = __ldca(next);
#pragma unroll
        for (int j = 0; j < IN_FLIGHT; j++)
            lane_of<Bits>(out, i + j) = bits[j];
    }
#pragma unroll 1
    for (; i < count; i += 2, next += 2 * jump) {
        int other = min(i + 1, count - 1);
        Bits first = __ldca(next), second = __ldca(next + (other - i) * jump);

        lane_of<Bits>(out, i) = first;
        lane_of<Bits>(out, other) = second;
    }
}

template <typename Bits>
__device__ __noinline__ void load_strided(lanes out, const Bits *data, const walk *path,
                                          int operand, share own)
{
    constexpr int SOME = IN_FLIGHT / 2;

    for (int i = 0; i < own.count; i += SOME) {
        Bits bits[SOME];

#pragma unroll
        for (int j = 0; j < SOME; j++)
            bits[j] =
                __ldca(data + strided_offset<1>(*path, path->rank, operand,
                                                own.first + min(i + j, own.count - 1) * own.step));
#pragma unroll
        for (int j = 0; j < SOME; j++)
            lane_of<Bits>(out, min(i + j, own.count - 1)) = bits[j];
    }
}

template <typename Bits>
__device__ __forceinline__ void load(lanes out, const Bits *data, const walk &path, int operand,
                                     share own)
{
    int64_t stride = path.rank <= 1 ? path.stride[operand][0] : 1;

    if (path.rank <= 1 || path.contiguous >> operand & 1)
        load_evenly(out, data + own.first * stride, own.step * stride, own.count);
    else
        load_strided(out, data, &path, operand, own);
}

/* Lanes are written as one type and read as another, which the compiler must not reorder. */
__device__ void order_lanes()
{
    asm volatile("" ::: "memory");
}

/* Computes every node. `base` gives an operand's offset along the axes that `path` lacks. */
template <typename Base>
__device__ __forceinline__ void interpret(const bytecode &code, register_layout m, const walk &path,
                                          share own, Base base)
{
    for (int n = 0; n < code.node_count; n++) {
        node current = code.nodes[n];
        auto argument = [&](int i) { return m.at(code.nodes[current.arguments[i]].target); };
        auto type = static_cast<dtype>(current.to);
        lanes out = m.at(current.target);
        int operand = current.index;

        if (current.function == NODE_LOAD) {
            int64_t offset = base(operand);

            by_size(type, [&](auto tag) {
                load(out, static_cast<const decltype(tag) *>(code.data[operand]) + offset, path,
                     operand, own);
            });
        } else if (current.function == NODE_OFFSET) {
            EACH_LANE (i, own.count)
                LANE(int64_t, out, i) =
                    base(operand) + offset_of(path, operand, own.first + i * own.step);
        } else if (current.function == NODE_CONSTANT) {
            union element constant = code.constants[operand];

            EACH_LANE (i, own.count) {
                if (m.lane_bytes == 4)
                    LANE(float, out, i) = constant.as_float;
                else if (m.lane_bytes == 8)
                    LANE(int64_t, out, i) = constant.as_int64_t;
                else
                    LANE(union element, out, i) = constant;
            }
        } else if (current.function == NODE_NARROW) {
            interpret_recode(false, type, out, argument(0), own.count);
        } else {
            interpret_function(current, out, {argument(0), argument(1), argument(2)}, own.count);
        }
        order_lanes();
        if ((current.function == NODE_LOAD || current.function == NODE_NARROW) &&
            !dtype_is_plain(type))
            interpret_recode(true, type, out, out, own.count);
    }
}

__global__ void __launch_bounds__(EVALUATING_THREADS, RESIDENT_BLOCKS)
    map_elements(const __grid_constant__ map m, register_layout layout)
{
    int64_t tile = int64_t{EVALUATING_THREADS} * layout.depth;
    lanes result = layout.at(m.code.nodes[m.code.node_count - 1].target);
    auto type = static_cast<dtype>(m.code.dtypes[0]);

    for (int64_t first = blockIdx.x * tile + threadIdx.x; first < m.walk.count;
         first += gridDim.x * tile) {
        int left = static_cast<int>(min(m.walk.count - first, tile));
        share own = {first, EVALUATING_THREADS,
                     (left + EVALUATING_THREADS - 1) / EVALUATING_THREADS};

        interpret(m.code, layout, m.walk, own, [](int) { return int64_t{0}; });
        if (!dtype_is_plain(type))
            interpret_recode(false, type, result, result, own.count);
        by_size(type, [&](auto tag) {
            auto *data = static_cast<decltype(tag) *>(m.code.data[0]);

            if (m.walk.contiguous & 1) {
#pragma unroll 4
                for (int i = 0; i < own.count; i++)
                    data[first + i * EVALUATING_THREADS] = LANE(decltype(tag), result, i);
            } else {
                EACH_LANE (i, own.count)
                    data[offset_of(m.walk, 0, first + i * own.step)] =
                        LANE(decltype(tag), result, i);
            }
        });
        order_lanes();
    }
}

__device__ __noinline__ void finish_output(const reduce *r, int64_t output, partial all)
{
    reduce_finish(r->how.kind, &r->how, all, r->reduced.count,
                  static_cast<dtype>(r->code.dtypes[0]), r->code.data[0],
                  offset_of(r->kept, 0, output));
}

struct interpreted_source {
    const reduce &r;
    register_layout layout;
    int depth;

    template <typename T>
    __device__ __forceinline__ void absorb_as(partial &run, lanes values, share own) const
    {
        if constexpr (is_same_type<T, scalar>) {
            if (r.how.kind == ACCUMULATE_RESIDUAL) {
                lanes factors = layout.at(r.code.nodes[r.factor].target);

                EACH_LANE (i, own.count)
                    run = add_exactly(
                        run, reduce_residual_term(LANE(T, values, i), LANE(T, factors, i)));
                return;
            }
        }
        accumulate<1>(r.how.kind, r.how, run, own.first, own.step, own.count,
                      [=](int j) { return LANE(T, values, j); });
    }

    __device__ __forceinline__ void absorb(partial &run, int64_t output, int64_t first,
                                           int64_t step, int count) const
    {
        node last = r.code.nodes[r.code.node_count - 1];
        lanes values = layout.at(last.target);
        share own = {first, step, count};

        interpret(r.code, layout, r.reduced, own,
                  [&](int operand) { return offset_of(r.kept, operand, output); });
        if (domain_of(last.to) == DOMAIN_FLOAT)
            absorb_as<float>(run, values, own);
        else if (domain_of(last.to) == DOMAIN_DOUBLE)
            absorb_as<double>(run, values, own);
        else if (domain_of(last.to) == DOMAIN_INTEGER)
            absorb_as<int64_t>(run, values, own);
        else
            absorb_as<scalar>(run, values, own);
        order_lanes();
    }

    __device__ void finish(int64_t output, partial all) const
    {
        finish_output(&r, output, all);
    }
};

__global__ void __launch_bounds__(EVALUATING_THREADS, RESIDENT_BLOCKS - 2)
    reduce_elements(const __grid_constant__ reduce r, split how, register_layout layout)
{
    reduce_parts(r, how, r.how.kind, interpreted_source{r, layout, layout.depth});
}

__global__ void merge_parts(const __grid_constant__ reduce r, split how)
{
    int64_t i = first_item(), output = i / how.lanes;
    partial own = reduce_nothing(r.how.kind);

    for (int64_t part = i % how.lanes; output < r.kept.count && part < how.parts; part += how.lanes)
        own = reduce_merge(r.how.kind, own, how.partials[output * how.parts + part]);
    own = merge_lanes(r.how.kind, own, how.lanes);
    if (output < r.kept.count && i % how.lanes == 0)
        finish_output(&r, output, own);
}

/* Gives each thread as many lanes as it can use and shared memory has room for. */
register_layout layout_for(const bytecode *code, int64_t useful_lanes, size_t *bytes)
{
    int lane_bytes = 4;

    for (int i = 0; i < code->node_count; i++)
        lane_bytes = max(lane_bytes, domain_size(domain_of(code->nodes[i].to)));

    int for_each = EVALUATING_THREADS * lane_bytes * code->register_count;
    int depth = MOST_LANES;

    while (depth > 1 && (depth * for_each > BYTES_FOR_LANES || depth >= 2 * useful_lanes))
        depth /= 2;
    *bytes = static_cast<size_t>(for_each) * depth;
    return {lane_bytes, depth};
}

unsigned blocks_for(const launch *where, int64_t threads)
{
    return static_cast<unsigned>(
        min_i64(divide_up(threads, EVALUATING_THREADS), where->max_blocks));
}

} // namespace

cudaError_t kernel_map(const launch *where, const map *m)
{
    int64_t resident = int64_t{where->multiprocessors} * RESIDENT_BLOCKS * EVALUATING_THREADS;
    size_t bytes;
    register_layout layout = layout_for(&m->code, divide_up(m->walk.count, resident), &bytes);

    return launch_kernel(where, blocks_for(where, divide_up(m->walk.count, layout.depth)),
                         EVALUATING_THREADS, bytes, map_elements, *m, layout);
}

cudaError_t kernel_reduce_parts(const launch *where, const reduce *r, split how)
{
    size_t bytes;
    register_layout layout = layout_for(&r->code, MOST_LANES, &bytes);

    return launch_kernel(where, blocks_for(where, r->kept.count * how.parts * how.lanes),
                         EVALUATING_THREADS, bytes, reduce_elements, *r, how, layout);
}

cudaError_t kernel_merge_parts(const launch *where, const reduce *r, split how)
{
    return launch_kernel(where, blocks_for(where, r->kept.count * how.lanes), EVALUATING_THREADS, 0,
                         merge_parts, *r, how);
}

/* One output of a sliding window: pooling, and direct convolution. See formula.h. */
#pragma once

#include "core/formula.h"

/* The taps of one window along one axis that land within some range, and where tap 0 lands. */
struct taps {
    int64_t corner, first, end;
};

FORMULA struct taps taps_within(const struct conv_axis *axis, int64_t output, int64_t low,
                                int64_t high)
{
    struct taps taps = {output * axis->stride - axis->before, 0, 0};

    if (taps.corner < low)
        taps.first = (low - taps.corner + axis->dilation - 1) / axis->dilation;
    if (taps.corner < high)
        taps.end = (high - taps.corner + axis->dilation - 1) / axis->dilation;
    taps.end = taps.end < axis->kernel ? taps.end : axis->kernel;
    taps.first = taps.first < taps.end ? taps.first : taps.end;
    return taps;
}

/* One output's window. A line is its taps along the last axis. */
struct reach {
    struct taps taps[CONV_AXES];
    int64_t plane, lines;
    double count; /* of a mean */
};

FORMULA struct reach slide_reach(const struct slide *slide, int64_t at)
{
    struct reach reach = {{{0, 0, 0}}, at, 1, 1};

    for (int i = CONV_AXES - 1; i >= 0; i--) {
        const struct conv_axis *axis = &slide->axis[i];
        int64_t output = reach.plane % axis->output;
        struct taps counted = reach.taps[i] = taps_within(axis, output, 0, axis->input);

        reach.lines *= i < CONV_AXES - 1 ? counted.end - counted.first : 1;
        if (slide->kind == SLIDE_PADDED_MEAN)
            counted = taps_within(axis, output, -axis->before, axis->input + axis->after);
        reach.count *= (double)(counted.end - counted.first);
        reach.plane /= axis->output;
    }
    return reach;
}

FORMULA struct scalar slide_merge(enum slide_kind kind, struct scalar so_far, struct scalar value)
{
    if (kind != SLIDE_MAX)
        return scalar_add(so_far, value);
    return value.re > so_far.re || isnan(value.re) ? value : so_far;
}

/* Where in w the weight of a window's tap is. */
FORMULA int64_t slide_tap(const struct slide *slide, int64_t tap)
{
    const struct conv_axis *axis = slide->axis;

    return slide->flips ? axis[0].kernel * axis[1].kernel * axis[2].kernel - 1 - tap : tap;
}

/* Every `step`th from `first` on, of the lines or of the taps in one. */
struct share {
    int64_t first, step;
};

FORMULA struct scalar slide_share(const struct slide *slide, const struct reach *reach,
                                  struct share lines, struct share along)
{
    const struct conv_axis *axis = slide->axis;
    const struct taps *taps = reach->taps;
    struct scalar result = {slide->kind == SLIDE_MAX ? -INFINITY : 0, 0};
    int64_t height = taps[1].end - taps[1].first;

    for (int64_t line = lines.first; line < reach->lines; line += lines.step) {
        int64_t layer = line < height ? 0 : line / height;
        int64_t i = taps[0].first + layer, j = taps[1].first + line - layer * height;
        int64_t z = reach->plane * axis[0].input + taps[0].corner + i * axis[0].dilation;
        int64_t y = z * axis[1].input + taps[1].corner + j * axis[1].dilation;

        for (int64_t k = taps[2].first + along.first; k < taps[2].end; k += along.step) {
            struct scalar value =
                element_load(&slide->x, y * axis[2].input + taps[2].corner + k * axis[2].dilation);

            if (slide->kind == SLIDE_WEIGHTED)
                value = scalar_multiply(
                    value,
                    element_load(&slide->w,
                                 slide_tap(slide, (i * axis[1].kernel + j) * axis[2].kernel + k)));
            result = slide_merge(slide->kind, result, value);
        }
    }
    return result;
}

FORMULA void slide_finish(const struct slide *slide, const struct reach *reach, int64_t at,
                          struct scalar all)
{
    if (slide->kind == SLIDE_MEAN || slide->kind == SLIDE_PADDED_MEAN)
        all.re /= reach->count;
    element_store(&slide->y, at, all);
}

FORMULA void slide_write(const struct slide *slide, int64_t at)
{
    struct reach reach = slide_reach(slide, at);
    struct share whole = {0, 1};

    slide_finish(slide, &reach, at, slide_share(slide, &reach, whole, whole));
}

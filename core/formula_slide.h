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

/* Takes in one line of a window, given where its tap 0 lies in x and in w. */
FORMULA struct scalar slide_line(const struct slide *slide, struct taps taps, int64_t in_x,
                                 int64_t in_w, struct scalar so_far)
{
    for (int64_t tap = taps.first; tap < taps.end; tap++) {
        struct scalar value = element_load(&slide->x, in_x + tap * slide->axis[2].dilation);

        if (slide->kind == SLIDE_WEIGHTED)
            value = scalar_multiply(value, element_load(&slide->w, in_w + tap));
        if (slide->kind != SLIDE_MAX)
            so_far = scalar_add(so_far, value);
        else if (value.re > so_far.re || isnan(value.re))
            so_far = value;
    }
    return so_far;
}

FORMULA void slide_write(const struct slide *slide, int64_t at)
{
    const struct conv_axis *axis = slide->axis;
    struct scalar result = {slide->kind == SLIDE_MAX ? -INFINITY : 0, 0};
    struct taps taps[CONV_AXES];
    int64_t plane = at;
    double count = 1;

    for (int i = CONV_AXES - 1; i >= 0; i--) {
        int64_t output = plane % axis[i].output;
        struct taps counted = taps[i] = taps_within(&axis[i], output, 0, axis[i].input);

        if (slide->kind == SLIDE_PADDED_MEAN)
            counted = taps_within(&axis[i], output, -axis[i].before, axis[i].input + axis[i].after);
        count *= (double)(counted.end - counted.first);
        plane /= axis[i].output;
    }
    for (int64_t i = taps[0].first; i < taps[0].end; i++)
        for (int64_t j = taps[1].first; j < taps[1].end; j++) {
            int64_t z = plane * axis[0].input + taps[0].corner + i * axis[0].dilation;
            int64_t y = z * axis[1].input + taps[1].corner + j * axis[1].dilation;
            int64_t in_w =
                slide->kind == SLIDE_WEIGHTED ? (i * axis[1].kernel + j) * axis[2].kernel : 0;

            result = slide_line(slide, taps[2], y * axis[2].input + taps[2].corner, in_w, result);
        }
    if (slide->kind == SLIDE_MEAN || slide->kind == SLIDE_PADDED_MEAN)
        result.re /= count;
    element_store(&slide->y, at, result);
}

#include "clients/c/preload/drivers/program.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clients/c/common/pages.h"

void *program_scratch(struct program *program, size_t bytes)
{
    void *memory = calloc(1, bytes);

    if (memory)
        pages_prefer_huge(memory, bytes);
    program->failed |= !memory;
    return program->scratch[program->scratch_count++] = memory;
}

void program_input(struct program *program, const char *name, struct matrix matrix)
{
    char *path = program->input_paths[program->input_count];

    if (matrix.triangle) {
        void *copy =
            program_scratch(program, matrix.rows * matrix.columns * dtype_size(matrix.dtype));

        if (copy)
            matrix_copy(&matrix, matrix.data, matrix.leading, copy, matrix.rows);
        matrix.data = copy;
        matrix.leading = matrix.rows;
    }
    snprintf(path, sizeof *program->input_paths, "inputs/%s", name);
    program->inputs[program->input_count++] = (struct linalgd_tensor){
        .name = path,
        .dtype = matrix.dtype,
        .rank = matrix.is_vector ? 1 : 2,
        .shape = {matrix.rows, matrix.is_vector ? 0 : matrix.columns},
        .column_major = true,
        .leading = matrix.leading == matrix.rows ? 0 : matrix.leading,
        .data = matrix.data,
    };
}

void program_step(struct program *program, const char *name, const char *op, const char *fields,
                  ...)
{
    size_t room = sizeof program->steps - program->length;
    char members[512];
    va_list arguments;

    va_start(arguments, fields);
    vsnprintf(members, sizeof members, fields, arguments);
    va_end(arguments);

    size_t added = snprintf(program->steps + program->length, room, "%s{'op':'%s','as':'%s',%s}",
                            program->length ? "," : "", op, name, members);

    program->failed |= added >= room;
    program->length += added < room ? added : 0;
}

void program_adjoint(struct program *program, const char *name, const char *value)
{
    program_step(program, name, "transpose", "'x':'$%s'", value);
    program_step(program, name, "conj", "'x':'$%s'", name);
}

void program_input_lower(struct program *program, const char *name, struct matrix triangle)
{
    program_input(program, name, triangle);
    if (triangle.triangle == 'U')
        program_adjoint(program, name, name);
}

void program_substitute(struct program *program, const char *matrix, const char *side,
                        bool transposed)
{
    program_step(program, "b", "solve",
                 "'a':'$%s','b':'$b','assume':'%s','transpose_a':%s,'check':false", matrix, side,
                 transposed ? "true" : "false");
}

void program_output(struct program *program, const char *value, struct matrix place)
{
    program->outputs[program->output_count++] = (struct output){.value = value, .place = place};
}

bool program_write(const struct program *program, int timeout_ms, char *text, size_t size)
{
    size_t length = snprintf(text, size, "{'order':'F','timeout_ms':%d,'steps':[%s],'outputs':{",
                             timeout_ms, program->steps);

    for (int i = 0; i < program->output_count && length < size; i++)
        length += snprintf(text + length, size - length, "'%s':'$%s'%s", program->outputs[i].value,
                           program->outputs[i].value, i + 1 < program->output_count ? "," : "}}");
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    return !program->failed && length < size;
}

bool program_receive(struct output *output, const struct linalgd_tensor *tensor)
{
    const struct matrix *place = &output->place;

    if (!tensor || !tensor->data || tensor->dtype != place->dtype ||
        tensor->rank != (place->is_vector ? 1 : 2) || tensor->shape[0] != place->rows ||
        (!place->is_vector && (tensor->shape[1] != place->columns || !tensor->column_major)))
        return false;
    output->result = tensor->data;
    return true;
}

const void *program_result(const struct program *program, const char *value)
{
    const struct output *output = program->outputs;

    while (strcmp(output->value, value) != 0)
        output++;
    return output->result;
}

void program_deliver(const struct program *program)
{
    for (int i = 0; i < program->output_count; i++) {
        const struct matrix *place = &program->outputs[i].place;

        if (place->data)
            matrix_copy(place, program->outputs[i].result, place->rows, place->data,
                        place->leading);
    }
}

void program_free(struct program *program)
{
    for (int i = 0; i < program->scratch_count; i++)
        free(program->scratch[i]);
}

/* Convolutions of one width, run one after another on a piece of the rows, so that what lies
 * between them stays in a core's cache. chain.py lists the steps and cuts the pieces.
 */
#include "runtime.h"
#include "vector.h"
#include "winograd.h"

/* What a step reads and writes. Numbers after OUTPUT are a thread's own buffers. */
enum { NOTHING = -1, INPUT, OUTPUT, BUFFERS = 3, BUFFER_FLOATS = BLOCK_FLOATS / BUFFERS / 16 * 16 };

typedef struct {
    const Layer *layer;
    int64_t x, add, onto, y;
    int64_t margin; /* rows on each side of the piece that later steps need */
} Step;

typedef struct {
    Rows wanted, filled; /* rows outside `filled` are padding, and count as zeros at every step */
    int64_t shift;       /* from a row of the output to that row of the input */
} Piece;

typedef struct {
    const Step *steps;
    const Piece *pieces;
    const float *x;
    float *y, *workspace;
    int64_t step_count, piece_count, margin;
    float slope;
    int64_t next;
} Job;

EXPORT int64_t chain_buffer_floats(void) { return BUFFER_FLOATS; }

INLINE Rows around(const Piece *piece, int64_t margin) {
    return (Rows){greater(piece->wanted.start - margin, piece->filled.start),
                  lesser(piece->wanted.stop + margin, piece->filled.stop)};
}

static void run_piece(const Job *job, const Piece *piece, float *workspace) {
    const int64_t channels = job->steps->layer->in, first = piece->wanted.start - job->margin;
    float *places[OUTPUT + 1 + BUFFERS] = {(float *)job->x + piece->shift * channels, job->y};
    for (int n = 0; n < BUFFERS; n++)
        places[OUTPUT + 1 + n] = workspace + BLOCK_FLOATS + n * BUFFER_FLOATS - first * channels;
    for (const Step *step = job->steps; step < job->steps + job->step_count; step++) {
        const Call call = {places[step->x],
                           step->add == NOTHING ? NULL : places[step->add],
                           step->onto == NOTHING ? NULL : places[step->onto],
                           places[step->y],
                           around(piece, step->margin + step->layer->reach),
                           around(piece, step->margin),
                           job->slope};
        convolve_on_one_thread(step->layer, &call, workspace);
    }
}

static void work(int thread, void *context) {
    Job *job = context;
    for (int64_t n; (n = take(&job->next, 1)) < job->piece_count;)
        run_piece(job, job->pieces + n, job->workspace + (int64_t)thread * WORKSPACE_FLOATS);
}

/* `margin` is at least that of every step. */
EXPORT void run_chain(const Step *steps, const Piece *pieces, const float *x, float *y,
                      float *workspace, int64_t step_count, int64_t piece_count, int64_t margin,
                      float slope, int threads) {
    Job job = {steps, pieces, x, y, workspace, step_count, piece_count, margin, slope, 0};
    run_on_threads(threads, work, &job);
}

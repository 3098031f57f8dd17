"""From a job to its result. `run.run` shows the whole of it:

    survey    check, measure and hash the rows, and fit the metric to them
    plan      choose a strategy, and fit it to the machine; this step is pure
    stage     put the rows where tasks can read them, grouped by cluster if need be
    fit       the strategy's model of the clusters: bounds, centroids, leaves
    score     per block of rows: sums to clusters, reduced to a, b and neighbour; checkpointed
    assemble  s, and the result

Only functions that take a `Runner` start tasks. The runner decides where they run; the tasks are
the same functions inline, on threads and on a cluster.
"""

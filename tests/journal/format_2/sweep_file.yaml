command: [sh, -c, 'echo $1 | sed s/--x/loss/; echo $0 | sed s/--n/loss/', "${args}"]
method: random
run_cap: 4
metric: {name: loss, goal: minimize}
early_terminate: {type: hyperband, min_iter: 1, eta: 2}
parameters:
  n: {values: [1, 2, 3], probabilities: [0.5, 0.25, 0.25]}
  x: {distribution: normal, mu: 3, sigma: 1}

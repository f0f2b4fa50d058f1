// A normal's probability of the box that a rounded point stands for, by the GHK change of variables.

// The standard normal between `low` and `high`, or below `high` if `open`: the log probability and,
// if `placed`, the quantile at `level`. It keeps its digits if the interval lies mostly below zero.
tuple(real, real) lower_interval(real low, real high, int open, real level, int placed) {
  if (high > -30) {
    real below = open ? 0 : 0.5 * erfc(-low * inv_sqrt(2));
    real inside = 0.5 * erfc(-high * inv_sqrt(2)) - below;
    return (log(inside), placed ? inv_Phi(below + level * inside) : 0);
  }
  vector[2] logs = log_Phi([low, high]');
  real share = open ? 1 : -expm1(logs[1] - logs[2]);
  return (logs[2] + log(share),
          placed ? quantile_of_log([logs[2] + log1m((1 - level) * share)]')[1] : 0);
}

// The log weight of a box whose centre is `gap` from the mean of a normal with the covariance L L'.
// Exact columns come first, and have a step of 0. Each rounded column but the last has a level,
// which places the point in its interval. Over uniform levels, the weight's mean is the box's
// probability, times a constant.
real box_log_weight(row_vector gap, matrix L, row_vector levels, data vector steps,
                    data array[] int side) {
  int p = cols(gap);
  int n_exact = p - 1 - cols(levels);
  real total = 0;
  array[p] real errors;
  for (a in 1 : p) {
    real centre = gap[a];
    for (b in 1 : a - 1) {
      centre -= L[a, b] * errors[b];
    }
    centre /= L[a, a];
    if (a <= n_exact) {
      errors[a] = centre;
      total -= 0.5 * square(centre) + log(L[a, a]);
    } else {
      real half = 0.5 * steps[a] / L[a, a];
      real level = a < p ? levels[a - n_exact] : 0;
      int mirrored = side[a] == 0 ? centre > 0 : side[a] == 1;
      if (mirrored) {
        centre = -centre;
        level = 1 - level;
      }
      tuple(real, real) interval
          = lower_interval(centre - half, centre + half, side[a] != 0, level, a < p);
      total += interval.1;
      errors[a] = mirrored ? -interval.2 : interval.2;
    }
  }
  return total;
}

// The normal components. They live in a whitened space, where a component has a mean and the
// precision A A', with A lower triangular.

#include functions/scales.stan

// A from the logs of its diagonal and its entries below that, column by column. A diagonal
// covariance has none of the latter.
matrix precision_root(vector log_diagonal, vector below) {
  int p = rows(log_diagonal);
  matrix[p, p] root = rep_matrix(0, p, p);
  int next = 1;
  for (b in 1 : p) {
    root[b, b] = exp(log_diagonal[b]);
    for (a in b + 1 : (rows(below) > 0 ? p : 0)) {
      root[a, b] = below[next];
      next += 1;
    }
  }
  return root;
}

// The pairs (a, b), a >= b, whose products x[a] x[b] enter a log density, where x[0] is 1.
// The first pair is (0, 0).
array[,] int term_pairs(int p, int full) {
  array[1 + p + (full ? (p * (p + 1)) %/% 2 : p), 2] int pairs;
  int next = 1;
  for (a in 0 : p) {
    for (b in 0 : a) {
      if (full || b == 0 || b == a) {
        pairs[next] = {a, b};
        next += 1;
      }
    }
  }
  return pairs;
}

// Minus half the squared distance from a component, as the coefficient of each pair's product.
// One matrix product then scores all units under all components.
vector distance_polynomial(vector mean, matrix root, data array[,] int pairs) {
  matrix[rows(root), rows(root)] precision = tcrossprod(root);
  vector[rows(root)] pull = precision * mean;
  vector[size(pairs)] polynomial;
  polynomial[1] = -0.5 * dot_product(pull, mean);
  for (n in 2 : size(pairs)) {
    int a = pairs[n, 1];
    int b = pairs[n, 2];
    polynomial[n] = b == 0 ? pull[a] : (a == b ? -0.5 : -1.0) * precision[a, b];
  }
  return polynomial;
}

// A whitened mean as a difference from the base measure's mean.
row_vector unwhitened(vector white_mean, data matrix unwhitener) {
  row_vector[rows(white_mean)] mean;
  for (b in 1 : rows(white_mean)) {
    real total = 0;
    for (a in b : rows(white_mean)) {
      total += white_mean[a] * unwhitener[a, b];
    }
    mean[b] = total;
  }
  return mean;
}

// Every unit's coefficients if it belonged to a component that has no covariance.
matrix class_coefficients(matrix shifts, vector white_mean, data matrix unwhitener) {
  row_vector[cols(shifts)] mean = unwhitened(white_mean, unwhitener);
  matrix[rows(shifts), cols(shifts)] means = rep_matrix(mean, rows(shifts));
  return shifts + means;
}

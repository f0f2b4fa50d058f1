// The normal components. They live in a whitened space, where component k has the mean means[k]
// and the precision A A', with A lower triangular.

// A from the logs of its diagonal and its entries below that, column by column. A diagonal
// covariance has none of the latter.
matrix precision_root(vector log_diagonal, vector below) {
  int p = rows(log_diagonal);
  matrix[p, p] root = diag_matrix(exp(log_diagonal));
  if (rows(below) > 0) {
    int next = 1;
    for (b in 1 : p - 1) {
      root[b + 1 : p, b] = below[next : next + p - b - 1];
      next += p - b;
    }
  }
  return root;
}

// The pairs (a, b), a >= b, whose products x[a] x[b] enter a log density: two rows of indices.
array[,] int term_pairs(int p, int full) {
  array[2, full ? (p * (p + 1)) %/% 2 : p] int pairs;
  int next = 1;
  for (b in 1 : p) {
    for (a in b : (full ? p : b)) {
      pairs[ : , next] = {a, b};
      next += 1;
    }
  }
  return pairs;
}

// A component's log density as a polynomial in x: the coefficients of the pairs' products, then
// those of x, then the constant. One matrix product then scores all units under all components.
vector density_polynomial(vector mean, vector log_diagonal, vector below,
                          data array[] int pair_cell, data vector pair_weight) {
  int p = rows(mean);
  matrix[p, p] precision = tcrossprod(precision_root(log_diagonal, below));
  vector[p] pull = precision * mean;
  return append_row(append_row(pair_weight .* to_vector(precision)[pair_cell], pull),
                    sum(log_diagonal) - 0.5 * dot_product(pull, mean));
}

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

// A whitened mean as a difference from base_mean. As a matrix product this had a wrong gradient
// under stanc's --O1.
row_vector unwhitened(vector white_mean, data matrix unwhitener) {
  row_vector[rows(white_mean)] mean;
  for (b in 1 : rows(white_mean)) {
    real total = 0;
    for (a in 1 : rows(white_mean)) {
      total += white_mean[a] * unwhitener[a, b];
    }
    mean[b] = total;
  }
  return mean;
}

// The same for a component that is measured from `centre`, in a power of the stretch.
vector following_mean(vector white_mean, vector centre, vector log_stretch, data vector power,
                      data matrix flipped_unwhitener) {
  vector[rows(white_mean)] mean = flipped_unwhitener * white_mean;
  for (a in 1 : rows(white_mean)) {
    mean[a] = centre[a] + exp(power[a] * log_stretch[a]) * mean[a];
  }
  return mean;
}

// Every unit's coefficients if it belonged to a component that has no covariance.
matrix class_coefficients(matrix shifts, vector white_mean, data matrix unwhitener) {
  row_vector[cols(shifts)] mean = unwhitened(white_mean, unwhitener);
  matrix[rows(shifts), cols(shifts)] means = rep_matrix(mean, rows(shifts));
  return shifts + means;
}

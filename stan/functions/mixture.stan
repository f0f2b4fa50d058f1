// Summing out the labels. Everything here works on whole columns, which lets the compiler store
// the large matrices as one block of values and one of derivatives.

// Each row's largest entry. fmax would store every entry apart.
vector row_maxima(matrix x) {
  vector[rows(x)] largest = x[ : , 1];
  for (k in 2 : cols(x)) {
    largest = 0.5 * (largest + x[ : , k] + abs(largest - x[ : , k]));
  }
  return largest;
}

// The log density of all units, from each unit's log density under each component.
//
//   sum_m log sum_j omega_j prod_{i in m} sum_k pi_jk exp(fits[i, k])
//
// Without types, market m has the one mix j = m, or all markets have j = 1.
real mixture_log_density(matrix fits, matrix log_mixes, vector log_type_weights,
                         data matrix in_market) {
  int types = rows(log_type_weights) > 1;
  matrix[rows(fits), cols(fits)] terms = fits;
  if (!types) {
    // A weight of exp(-700) is as good as none, and a larger log would cost row_maxima digits.
    terms = fits + in_market * fmax(log_mixes, -1e4);
  }
  vector[rows(fits)] largest = row_maxima(terms);
  matrix[rows(fits), cols(fits)] relative = exp(terms - largest * ones_row_vector(cols(fits)));
  real total = sum(largest);
  if (types) {
    matrix[cols(in_market), rows(log_mixes)] by_market
        = in_market' * log(relative * exp(log_mixes') + 1e-300);
    for (m in 1 : cols(in_market)) {
      total += log_sum_exp(by_market[m] + log_type_weights');
    }
  } else {
    total += sum(log(relative * ones_vector(cols(fits))));
  }
  return total;
}

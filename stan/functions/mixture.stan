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
// `members` lists the units market by market, and `first_member` is where each market starts.
real mixture_log_density(matrix fits, matrix log_mixes, vector log_type_weights,
                         data array[] int market, data array[] int members,
                         data array[] int first_member) {
  int n = rows(fits);
  int n_markets = size(first_member) - 1;
  int types = rows(log_type_weights) > 1;
  // A weight of exp(-700) is as good as none, and a larger log would cost row_maxima digits.
  matrix[rows(log_mixes), cols(fits)] bounded = fmax(log_mixes, -1e4);
  matrix[n, cols(fits)] terms = fits;
  if (rows(log_mixes) == 1) {
    terms = fits + ones_vector(n) * bounded[1];
  } else if (!types) {
    terms = fits + bounded[market];
  }
  vector[n] largest = row_maxima(terms);
  matrix[n, cols(fits)] relative = exp(terms - largest * ones_row_vector(cols(fits)));
  real total = sum(largest);
  if (types) {
    matrix[n, rows(log_mixes)] by_unit = log(relative * exp(log_mixes') + 1e-300);
    matrix[n_markets, rows(log_mixes)] by_market;
    for (j in 1 : rows(log_mixes)) {
      by_market[ : , j] = csr_matrix_times_vector(n_markets, n, ones_vector(n), members,
                                                  first_member, by_unit[ : , j])
                          + log_type_weights[j];
    }
    for (m in 1 : n_markets) {
      total += log_sum_exp(by_market[m]);
    }
  } else {
    total += sum(log(relative * ones_vector(cols(fits))));
  }
  return total;
}

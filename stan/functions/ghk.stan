// Pieces of the GHK change of variables, which turns a normal orthant into a unit cube.

// The lower Cholesky factor of the covariance of each rival's error less the chosen alternative's.
// `shown` lists their brands, the chosen one first. Every alternative but None, which is the last
// brand, also has an independent error of variance `own`.
matrix difference_root(matrix by_brand, real own, data array[] int shown) {
  int n = size(shown) - 1;
  matrix[n, n] differences;
  for (r in 1 : n) {
    for (c in 1 : r) {
      differences[r, c] = by_brand[shown[r + 1], shown[c + 1]] - by_brand[shown[r + 1], shown[1]]
                          - by_brand[shown[c + 1], shown[1]] + by_brand[shown[1], shown[1]]
                          + own * ((shown[1] < rows(by_brand))
                                   + (r == c && shown[r + 1] < rows(by_brand)));
      differences[c, r] = differences[r, c];
    }
  }
  return cholesky_decompose(differences);
}

// The normal quantile of each exp(log_p), even where that underflows.
vector quantile_of_log(vector log_p) {
  vector[rows(log_p)] x;
  if (log_sum_exp(-log_p) < 600) {
    x = inv_Phi(exp(log_p));
  } else {
    // Start from the quantile of max(log_p, -600), go on along the tail's parabola, and refine.
    vector[rows(log_p)] beyond = 0.5 * (abs(log_p + 600) - (log_p + 600));
    x = inv_Phi(exp(log_p + beyond)) + sqrt(1200) - sqrt(1200 + 2 * beyond);
    for (step in 1 : 3) {
      vector[rows(log_p)] reached = log_Phi(x);
      x = x + (log_p - reached) .* exp(reached + 0.5 * square(x)) * sqrt(2 * pi());
    }
  }
  return x;
}

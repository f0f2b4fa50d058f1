// The prior of the base measure's scale. Relative to base_scale, it is C C', where
//
//   C C' ~ Wishart(f, B / c)      and      B = inverse(F F') ~ InvWishart(f, c I)
//
// B has a block for each attribute. A matrix or block of size q has f = q + 1 + q * strength and
// c = f - (q + 1) / 2, so that it is centred on the level above.

// The terms that row a of a Wishart's lower factor adds to the log density, but for the trace.
// `earlier` of the block's rows come before it. They include the Jacobian from the log diagonal.
real bartlett_terms(real log_diagonal, real freedom, int q, int earlier) {
  return (freedom - earlier) * log_diagonal - lgamma(0.5 * (freedom - earlier))
         + 0.5 * freedom * log(0.5 * freedom - 0.25 * (q + 1));
}

// The log density of C and F. C is a fixed matrix, of this log determinant, times an upper factor
// with this log diagonal. The entries of F below its diagonal run column by column.
real scales_prior(matrix C, vector log_diagonal, real log_volume, vector attribute_log_diagonal,
                  vector attribute_below, vector log_strength, data array[] int attribute) {
  int p = rows(C);
  real outer = p + 1 + p * exp(log_strength[1]);
  real total = outer * log_volume;
  matrix[p, p] flipped = rep_matrix(0, p, p); // F'
  int next = 1;
  for (b in 1 : p) {
    int q = 0;
    int earlier = 0;
    for (a in 1 : p) {
      q += attribute[a] == attribute[b];
      earlier += attribute[a] == attribute[b] && a < b;
    }
    real inner = q + 1 + q * exp(log_strength[2]);
    flipped[b, b] = exp(attribute_log_diagonal[b]);
    real squares = square(flipped[b, b]);
    for (a in b + 1 : p) {
      if (attribute[a] == attribute[b]) {
        flipped[b, a] = attribute_below[next];
        squares += square(flipped[b, a]);
        next += 1;
      }
    }
    total -= 0.5 * (inner - 0.5 * (q + 1)) * squares;
    total += bartlett_terms(attribute_log_diagonal[b], inner, q, earlier);
    total += bartlett_terms(log_diagonal[b], outer, p, p - b) + outer * attribute_log_diagonal[b];
  }
  return total - 0.5 * (outer - 0.5 * (p + 1)) * dot_self(to_vector(flipped * C));
}

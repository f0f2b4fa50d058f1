// The normal distribution's tail, for whole vectors. Stan's own std_normal_lcdf sums its entries,
// and its gradient has only four digits.

// log Phi(z) of each entry. erfc is exact down to z = -37, and beyond that the asymptotic series is.
vector log_Phi(vector z) {
  vector[rows(z)] result;
  if (log_sum_exp(-z) < 35) {
    result = log(erfc(z * -inv_sqrt(2))) - log2();
  } else {
    // Each of these is z on its own side of -35, and -35 on the other.
    vector[rows(z)] near = 0.5 * (z - 35 + abs(z + 35));
    vector[rows(z)] far = z - 35 - near;
    vector[rows(z)] u = inv(square(far));
    result = log(erfc(near * -inv_sqrt(2))) - log2() - 0.5 * (square(far) - 1225 - log(1225 * u))
             - (u - 1.0 / 1225) + 2.5 * (square(u) - square(1.0 / 1225));
  }
  return result;
}

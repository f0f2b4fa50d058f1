// Coefficients held to a sign.

// Terms with a sign of 1 or -1 become sign * log(1 + exp(sign * x)), and the others stay.
matrix with_signs(matrix free, data array[] int signs) {
  matrix[rows(free), cols(free)] held;
  for (a in 1 : cols(free)) {
    if (signs[a] == 0) {
      held[ : , a] = free[ : , a];
    } else {
      held[ : , a] = signs[a] * log1p_exp(signs[a] * free[ : , a]);
    }
  }
  return held;
}

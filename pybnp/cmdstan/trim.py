"""Cuts the copies of a program's log density that the C++ compiler builds from 16 to 2.

CmdStan's interface asks for the density on two containers, with and without gradients, constants
and the Jacobian. Sampling and `log_prob` take their values from the form with gradients and no
constants, so the others are routed through it. They are then right up to a constant, which is
enough for their one use in sampling: checking that the starting point is finite.
"""

import re

_ENTRY_POINTS = re.compile(
    r"(?P<eigen>log_prob\(Eigen::Matrix<T_,-1,1>& params_r,[^{}]*\{)[^{}]*"
    r"(?P<vector>\}[^{}]*log_prob\(std::vector<T_>& params_r,[^{}]*\{)[^{}]*\}"
)

_EIGEN_BODY = """
    if constexpr (std::is_same_v<T_, double>) {
      stan::math::nested_rev_autodiff nested;
      Eigen::Matrix<stan::math::var,-1,1> tracked = params_r;
      return log_prob<true, jacobian__>(tracked, pstream).val();
    } else {
      Eigen::Matrix<int,-1,1> params_i;
      return log_prob_impl<true, jacobian__>(params_r, params_i, pstream);
    }
"""

_VECTOR_BODY = """
    Eigen::Matrix<T_,-1,1> copied(params_r.size());
    std::copy(params_r.begin(), params_r.end(), copied.data());
    return log_prob<true, jacobian__>(copied, pstream);
"""

REPLACEMENT = rf"\g<eigen>{_EIGEN_BODY}\g<vector>{_VECTOR_BODY}}}"


def trimmed(cpp: str) -> str:
    """stanc's output with the entry points rerouted. Any other layout is left whole."""
    return _ENTRY_POINTS.sub(REPLACEMENT, cpp)

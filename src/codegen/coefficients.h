#pragma once

// Written by scripts/coefficients.py. Each polynomial starts with its constant term.

#include <array>

namespace fusewright::detail {

// The series hold below the switches.
inline constexpr double tanh_switch = 0.625;
inline constexpr double erf_switch = 0.875;
inline constexpr double erf_saturation = 4.0;
inline constexpr double wide_erf_saturation = 6.0;

/// exp(r) = 1 + r + r^2 p(r).
inline constexpr std::array exp_coefficients{0x1.fffffcp-2F, 0x1.555492p-3F, 0x1.5558acp-5F,
                                             0x1.123976p-7F, 0x1.6a5052p-10F};

/// 2^r = 1 + r p(r).
inline constexpr std::array exp2_coefficients{0x1.62e43p-1F, 0x1.ebfbdcp-3F,  0x1.c6af7ap-5F,
                                              0x1.3b2dep-7F, 0x1.5f09a6p-10F, 0x1.416d12p-13F};

/// exp(r) - 1 = r + r^2 / 2 + r^3 p(r).
inline constexpr std::array expm1_coefficients{0x1.555554p-3F, 0x1.5554f8p-5F, 0x1.1112dap-7F,
                                               0x1.6d3a3ap-10F, 0x1.9e6f26p-13F};

/// log(1 + f) = f - f^2 / 2 + f^3 p(f).
inline constexpr std::array log1p_coefficients{0x1.55555ap-2F,  -0x1.00006ep-2F, 0x1.999766p-3F,
                                               -0x1.5519d4p-3F, 0x1.24634cp-3F,  -0x1.04ad06p-3F,
                                               0x1.df201ap-4F,  -0x1.750e18p-4F, 0x1.3425e4p-5F};

/// log2((1 + s) / (1 - s)) = 2 s / ln(2) + s^3 p(s^2).
inline constexpr std::array log2_coefficients{0x1.ec709ep-1F, 0x1.2776ep-1F, 0x1.a5d046p-2F,
                                              0x1.589066p-2F};

/// sin(r) = r + r^3 p(r^2).
inline constexpr std::array sin_coefficients{-0x1.555544p-3F, 0x1.1106c6p-7F, -0x1.991bf4p-13F};

/// cos(r) = 1 + r^2 p(r^2).
inline constexpr std::array cos_coefficients{-0x1.p-1F, 0x1.55554ap-5F, -0x1.6c0c1cp-10F,
                                             0x1.99e24p-16F};

/// Their sum is pi / 2.
inline constexpr std::array half_pi_pieces{0x1.921fb6p+0F, -0x1.777a5cp-25F, -0x1.ee59dap-50F};

/// tanh(x) = x + x^3 p(x^2).
inline constexpr std::array tanh_coefficients{-0x1.555532p-2F, 0x1.1106f6p-3F, -0x1.b835a4p-5F,
                                              0x1.51f8cep-6F, -0x1.750ce2p-8F};

/// erf(x) = x + x p(x^2).
inline constexpr std::array erf_coefficients{0x1.06eba6p-3F,  -0x1.8126ecp-2F, 0x1.ce1b6p-4F,
                                             -0x1.b6974cp-6F, 0x1.4777aep-8F,  -0x1.3ae58ap-11F};

/// log2(1 - erf(x)) = p(x - erf_switch).
inline constexpr std::array log2_erfc_coefficients{-0x1.1b0f18p+1F, -0x1.c0c7p+1F,  -0x1.313edep+0F,
                                                   -0x1.1669e8p-4F, 0x1.13cd08p-6F, -0x1.c2002ap-9F,
                                                   0x1.b5cedep-12F};

/// As exp_coefficients, for f64.
inline constexpr std::array wide_exp_coefficients{
    0x1.0000000000001p-1,  0x1.5555555555556p-3, 0x1.5555555553d5ap-5,  0x1.11111111109bp-7,
    0x1.6c16c1788f756p-10, 0x1.a01a01a7c656p-13, 0x1.a019b8ff24c9bp-16, 0x1.71de0da5c30dbp-19,
    0x1.2891960d969fep-22, 0x1.af38be34c9e9cp-26};

/// As exp2_coefficients, for f64.
inline constexpr std::array wide_exp2_coefficients{
    0x1.62e42fefa39efp-1,  0x1.ebfbdff82c599p-3,  0x1.c6b08d704a0c2p-5,  0x1.3b2ab6fba1d07p-7,
    0x1.5d87fe78a4fe7p-10, 0x1.43091309a71e3p-13, 0x1.ffcbfc681dd73p-17, 0x1.62bfd3cf5e638p-20,
    0x1.b524f816e7443p-24, 0x1.e6078ee858218p-28, 0x1.e9d917dc010dap-32};

/// As log2_coefficients, for f64.
inline constexpr std::array wide_log2_coefficients{
    0x1.ec709dc3a03fdp-1, 0x1.2776c50ef9bfdp-1, 0x1.a61762a7ae5bfp-2,
    0x1.484b13d72a185p-2, 0x1.0c9a84ff630dbp-2, 0x1.c68f089250085p-3,
    0x1.8a0522f90c134p-3, 0x1.59576342e3e1fp-3, 0x1.5f133f82767c8p-3};

/// As sin_coefficients, for f64.
inline constexpr std::array wide_sin_coefficients{-0x1.5555555555555p-3,  0x1.1111111110bb2p-7,
                                                  -0x1.a01a019e83a05p-13, 0x1.71de37967c583p-19,
                                                  -0x1.ae600af46a9edp-26, 0x1.5e0b14d26f956p-33};

/// As cos_coefficients, for f64.
inline constexpr std::array wide_cos_coefficients{-0x1.p-1,
                                                  0x1.5555555555551p-5,
                                                  -0x1.6c16c16c15d78p-10,
                                                  0x1.a01a019de1232p-16,
                                                  -0x1.27e4f8e4960b5p-22,
                                                  0x1.1eea7f1b6a4e5p-29,
                                                  -0x1.8ff9ce37c3a69p-37};

/// As tanh_coefficients, for f64.
inline constexpr std::array wide_tanh_coefficients{
    -0x1.5555555555555p-2,  0x1.11111111110a8p-3,  -0x1.ba1ba1ba0f126p-5,  0x1.664f487e0a749p-6,
    -0x1.226e3473dce5cp-7,  0x1.d6d39ae3905e2p-9,  -0x1.7d9f6f23e8682p-10, 0x1.3526e9ed54da1p-11,
    -0x1.f243823c8c981p-13, 0x1.8445870f6fe41p-14, -0x1.05bbdae896297p-15, 0x1.b33642a122cddp-18};

/// As erf_coefficients, for f64.
inline constexpr std::array wide_erf_coefficients{
    0x1.06eba8214db69p-3,  -0x1.812746b0379e5p-2,  0x1.ce2f21a0429b5p-4,  -0x1.b82ce3127b6e8p-6,
    0x1.565bcd0bcba51p-8,  -0x1.c02db363e49a7p-11, 0x1.f9a30fd49d11cp-14, -0x1.f4d0198dfdacdp-17,
    0x1.b9c0f24056849p-20, -0x1.5dcf0eeb43e89p-23, 0x1.e541441ab429dp-27, -0x1.dc6f00288b59bp-31};

/// As log2_erfc_coefficients, for f64.
inline constexpr std::array wide_log2_erfc_coefficients{
    -0x1.1b0f18be23025p+1,  -0x1.c0c6c4d07ea92p+1,  -0x1.31443efd0ea2ep+0,  -0x1.151f3288e4054p-4,
    0x1.0ba6acee86f68p-6,   -0x1.956c3752afcp-9,    0x1.2fb95f3d270afp-12,  0x1.66f813838749ap-14,
    -0x1.dd6b1b83378e2p-15, 0x1.291e908141907p-16,  -0x1.a2e1b08dadd8cp-19, -0x1.a8dc8ce986d5p-25,
    0x1.0d362db5cc523p-22,  -0x1.9da1789fecd43p-24, 0x1.7525dbab29f8dp-26,  -0x1.af71ac08be4e4p-29,
    0x1.292e2df9a3de3p-32,  -0x1.74770d5db828ap-37};

/// erfc(x) = exp(-x^2) p((x - 4) / (x + 4)) / (1 + 2 x), for x from 0 to 28.
inline constexpr std::array wide_erfc_coefficients{
    0x1.3ba5916e9fd7fp+0,   -0x1.1df1ad154a29cp-3,  0x1.f7f5df66fd951p-7,   0x1.16ecefcfa6077p-4,
    -0x1.9ddb23c3e98a6p-4,  0x1.7fee004df6263p-4,   -0x1.0fb06dfe46987p-4,  0x1.3079edfa1033fp-5,
    -0x1.0962388367b2fp-6,  0x1.49c671893963fp-8,   -0x1.8d4a9dc0d22f3p-11, -0x1.a1de7c6e9ac9cp-13,
    0x1.3be0b393ee921p-13,  -0x1.996ad056e530bp-16, -0x1.78a43458cca4bp-17, 0x1.7fb88e391a9fep-18,
    0x1.4392983419eddp-22,  -0x1.c05fc977974eap-21, 0x1.0d535fce28f99p-24,  0x1.ef6c0c38d1a2bp-24,
    -0x1.09198a32cd9a9p-27, -0x1.d5bb4c6d5b92dp-27, -0x1.f47207b168acdp-30};

/// Their sum is pi / 2.
inline constexpr std::array wide_half_pi_pieces{0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54,
                                                -0x1.f1976b7ed8fbcp-110};

/// Their sum is ln(2).
inline constexpr std::array wide_ln2_pieces{0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};

/// Their sum is 1 / ln(2).
inline constexpr std::array wide_log2e_pieces{0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56};

/// Their sum is log10(2).
inline constexpr std::array wide_log10_2_pieces{0x1.34413509f79ffp-2, -0x1.9dc1da994fd21p-59};

/// Their sum is the first of wide_log2_coefficients.
inline constexpr std::array wide_log2_cubic_pieces{0x1.ec709dc3a03fdp-1, 0x1.d2ad7f6452438p-55};

}  // namespace fusewright::detail

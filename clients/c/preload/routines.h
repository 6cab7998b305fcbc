/* The one table of the routines that the library takes over. A row has the types (S, D, C and Z
 * are LAPACK's letters), the name, the driver, and the arguments in LAPACK's order. symbols.c makes
 * every symbol from it. */
#pragma once

// clang-format off
#define ROUTINES(ROW) \
    ROW(SDCZ, gemm,  gemm,  TRANSA, TRANSB, M, N, K, ALPHA, A, LDA, B, LDB, BETA, C, LDC) \
    ROW(SDCZ, syrk,  syrk,  UPLO, TRANS, N, K, ALPHA, A, LDA, BETA, C, LDC) \
    ROW(CZ,   herk,  herk,  UPLO, TRANS, N, K, ALPHA, A, LDA, BETA, C, LDC) \
    ROW(SDCZ, gesv,  getrf, N, NRHS, A, LDA, IPIV, B, LDB, INFO) \
    ROW(SDCZ, getrf, getrf, M, N, A, LDA, IPIV, INFO) \
    ROW(SDCZ, getrs, getrs, TRANS, N, NRHS, A, LDA, IPIV, B, LDB, INFO) \
    ROW(SDCZ, getri, getrs, N, A, LDA, IPIV, WORK, LWORK, INFO) \
    ROW(SDCZ, posv,  potrf, UPLO, N, NRHS, A, LDA, B, LDB, INFO) \
    ROW(SDCZ, potrf, potrf, UPLO, N, A, LDA, INFO) \
    ROW(SDCZ, potrs, potrs, UPLO, N, NRHS, A, LDA, B, LDB, INFO) \
    ROW(SDCZ, potri, potrs, UPLO, N, A, LDA, INFO) \
    ROW(SD,   syev,  syev,  JOBZ, UPLO, N, A, LDA, W, WORK, LWORK, INFO) \
    ROW(CZ,   heev,  syev,  JOBZ, UPLO, N, A, LDA, W, WORK, LWORK, RWORK, INFO) \
    ROW(SD,   syevd, syev,  JOBZ, UPLO, N, A, LDA, W, WORK, LWORK, IWORK, LIWORK, INFO) \
    ROW(CZ,   heevd, syev,  JOBZ, UPLO, N, A, LDA, W, WORK, LWORK, RWORK, LRWORK, IWORK, LIWORK, \
                            INFO) \
    ROW(SD,   syevr, syev,  JOBZ, RANGE, UPLO, N, A, LDA, VL, VU, IL, IU, ABSTOL, M, W, Z, LDZ, \
                            ISUPPZ, WORK, LWORK, IWORK, LIWORK, INFO) \
    ROW(CZ,   heevr, syev,  JOBZ, RANGE, UPLO, N, A, LDA, VL, VU, IL, IU, ABSTOL, M, W, Z, LDZ, \
                            ISUPPZ, WORK, LWORK, RWORK, LRWORK, IWORK, LIWORK, INFO) \
    ROW(SD,   sygv,  syev,  ITYPE, JOBZ, UPLO, N, A, LDA, B, LDB, W, WORK, LWORK, INFO) \
    ROW(CZ,   hegv,  syev,  ITYPE, JOBZ, UPLO, N, A, LDA, B, LDB, W, WORK, LWORK, RWORK, INFO) \
    ROW(SD,   sygvd, syev,  ITYPE, JOBZ, UPLO, N, A, LDA, B, LDB, W, WORK, LWORK, IWORK, LIWORK, \
                            INFO) \
    ROW(CZ,   hegvd, syev,  ITYPE, JOBZ, UPLO, N, A, LDA, B, LDB, W, WORK, LWORK, RWORK, LRWORK, \
                            IWORK, LIWORK, INFO) \
    ROW(SD,   gesvd, gesvd, JOBU, JOBVT, M, N, A, LDA, S, U, LDU, VT, LDVT, WORK, LWORK, INFO) \
    ROW(CZ,   gesvd, gesvd, JOBU, JOBVT, M, N, A, LDA, S, U, LDU, VT, LDVT, WORK, LWORK, RWORK, \
                            INFO) \
    ROW(SD,   gesdd, gesvd, JOBZ, M, N, A, LDA, S, U, LDU, VT, LDVT, WORK, LWORK, IWORK, INFO) \
    ROW(CZ,   gesdd, gesvd, JOBZ, M, N, A, LDA, S, U, LDU, VT, LDVT, WORK, LWORK, RWORK, IWORK, \
                            INFO) \
    ROW(SD,   gelsd, gelsd, M, N, NRHS, A, LDA, B, LDB, S, RCOND, RANK, WORK, LWORK, IWORK, INFO) \
    ROW(CZ,   gelsd, gelsd, M, N, NRHS, A, LDA, B, LDB, S, RCOND, RANK, WORK, LWORK, RWORK, IWORK, \
                            INFO)
// clang-format on

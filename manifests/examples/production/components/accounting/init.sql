-- slurmdbd can create it, but with the client library of MariaDB 11.8.9 it then exits with error 5027.
CREATE DATABASE IF NOT EXISTS slurm_acct_db;

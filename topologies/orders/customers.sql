CREATE TABLE customers (id int PRIMARY KEY, country text);
INSERT INTO customers VALUES (1, 'Norway'), (2, 'Chile'), (3, 'Norway'), (4, 'Japan'), (5, 'Kenya');
